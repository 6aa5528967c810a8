"""A small COCO export with polygons."""

import json

from tests.helpers import make_files, photo_bytes


def coco_export(folder, images, broken=0):
    """The last `broken` of the images are no images."""
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 48, "height": 36} for n in range(images)],
        "annotations": [
            {
                "id": n,
                "image_id": n,
                "category_id": 1 + n % 2,
                "bbox": [12, 8, 20, 18],
                "segmentation": [[12, 8, 32, 9 + n % 9, 20, 26]],
            }
            for n in range(images)
        ],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
    }
    files = {f"train/{n}.jpg": photo_bytes(n) if n < images - broken else "<html>" for n in range(images)}
    return make_files(folder, files | {"train/_annotations.coco.json": json.dumps(document)})
