"""One small dataset whose right reading is known, and the layouts in which tools write it."""

import json
import re
from collections import Counter

import numpy as np
from PIL import Image

import shardwright
from tests.helpers import manifest, photo_bytes, saved

WIDTH, HEIGHT = 64, 48
BOXES = {"cat": (8, 6, 28, 22), "dog": (36, 26, 60, 44), "owl": (4, 30, 20, 42)}


def picture(number):
    return photo_bytes(number, WIDTH, HEIGHT)


def scenes(count=8, first=0, classes=("cat", "dog")):
    """By stem: the split, the number of the picture, and the classes of the objects."""
    return {
        f"scene{n:03d}": ("val" if n % 4 == 3 else "train", n, classes[n % 3 // 2 :])
        for n in range(first, first + count)
    }


def mask_of(names, ids, **settings):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    for name in names:
        left, top, right, bottom = BOXES[name]
        mask[top:bottom, left:right] = ids[name]
    return saved(Image.fromarray(mask), "PNG", **settings)


def classes_in(data):
    return sorted({name for *_, names in data.values() for name in names})


def sized(name):
    left, top, right, bottom = BOXES[name]
    return [left, top, right - left, bottom - top]


def corners(name):
    left, top, right, bottom = BOXES[name]
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def by_split(data):
    return {split: {stem: each for stem, each in data.items() if each[0] == split} for split, *_ in data.values()}


def images(data, pattern="{split}/{stem}.jpg"):
    return {pattern.format(split=split, stem=stem): picture(number) for stem, (split, number, _) in data.items()}


def coco(data):
    files, ids = images(data, "{split}2017/{stem}.jpg"), {name: id for id, name in enumerate(classes_in(data), 1)}
    for split, own in by_split(data).items():
        objects = [(number, name) for _, number, names in own.values() for name in names]
        document = {
            "images": [
                {"id": number, "file_name": f"{stem}.jpg", "width": WIDTH, "height": HEIGHT}
                for stem, (_, number, _) in own.items()
            ],
            "annotations": [
                {"id": at, "image_id": number, "category_id": ids[name], "bbox": sized(name)}
                | {"segmentation": [np.ravel(corners(name)).tolist()]}
                for at, (number, name) in enumerate(objects)
            ],
            "categories": [{"id": id, "name": name} for name, id in ids.items()],
        }
        files[f"annotations/instances_{split}2017.json"] = json.dumps(document)
    return files


def voc_xml(names):
    edges = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = (f"<object><name>{name}</name><bndbox>{edges.format(*BOXES[name])}</bndbox></object>" for name in names)
    return f"<annotation><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>{''.join(objects)}</annotation>"


def voc(data):
    lists = {f"ImageSets/Main/{split}.txt": "\n".join(own) for split, own in by_split(data).items()}
    texts = {f"Annotations/{stem}.xml": voc_xml(names) for stem, (*_, names) in data.items()}
    return images(data, "JPEGImages/{stem}.jpg") | lists | texts


def yolo(data):
    classes, files = classes_in(data)[::-1], images(data, "{split}/images/{stem}.jpg")
    for stem, (split, _, names) in data.items():
        lines = []
        for name in names:
            x, y, width, height = np.divide(sized(name), (WIDTH, HEIGHT) * 2)
            lines.append(f"{classes.index(name)} {x + width / 2} {y + height / 2} {width} {height}")
        files[f"{split}/labels/{stem}.txt"] = "\n".join(lines)
    return files | {"data.yaml": f"train: ../train/images\nval: ../val/images\nnames: {classes}\n"}


def cvat(data):
    box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    frames = [
        f'<image id="{at}" name="{stem}.jpg" subset="{split}" width="{WIDTH}" height="{HEIGHT}">'
        + "".join(box.format(name, *BOXES[name]) for name in names)
        + "</image>"
        for split, own in by_split(data).items()
        for at, (stem, (*_, names)) in enumerate(own.items())
    ]
    text = f"<annotations><version>1.1</version>{''.join(frames)}</annotations>"
    return images(data, "images/{split}/{stem}.jpg") | {"annotations.xml": text}


def labelme(data):
    files = images(data)
    for stem, (split, _, names) in data.items():
        shapes = [{"label": n, "shape_type": "rectangle", "points": [BOXES[n][:2], BOXES[n][2:]]} for n in names]
        files[f"{split}/{stem}.json"] = json.dumps({"shapes": shapes, "imageWidth": WIDTH, "imageHeight": HEIGHT})
    return files


def table(data):
    files = images(data)
    for split, own in by_split(data).items():
        rows = [f"{stem}.jpg,{n},{','.join(map(str, BOXES[n]))}" for stem, (*_, names) in own.items() for n in names]
        files[f"{split}/_annotations.csv"] = "\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows])
    return files


def kitti(data):
    files = images(data, "{split}/image_2/{stem}.jpg")
    for stem, (split, _, names) in data.items():
        lines = (
            f"{n} 0.00 0 -1.58 {' '.join(map(str, BOXES[n]))} 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59" for n in names
        )
        files[f"{split}/label_2/{stem}.txt"] = "\n".join(lines)
        files[f"{split}/calib/{stem}.txt"] = "P0: " + " ".join(["7.2e+02"] * 12)
    return files


def json_for_each_split(data, name, document):
    texts = {f"{split}/{name}": json.dumps(document(own)) for split, own in by_split(data).items()}
    return images(data) | texts


def label_studio(data):
    def result(name):
        value = {"points": (np.array(corners(name)) * 100 / (WIDTH, HEIGHT)).tolist(), "polygonlabels": [name]}
        return {"id": name, "original_width": WIDTH, "original_height": HEIGHT, "type": "polygonlabels", "value": value}

    def task(stem, names):
        return {"data": {"image": f"/data/upload/1/0a1b2c3d-{stem}.jpg"}, "annotations": [{"result": names}]}

    return json_for_each_split(
        data, "project-1.json", lambda own: [task(stem, list(map(result, names))) for stem, (*_, names) in own.items()]
    )


def via(data):
    def region(name):
        across, down = np.transpose(corners(name)).tolist()
        outline = {"name": "polygon", "all_points_x": across, "all_points_y": down}
        return {"shape_attributes": outline, "region_attributes": {"animal": name}}

    def entry(stem, names):
        return {"filename": f"{stem}.jpg", "size": 9, "regions": list(map(region, names)), "file_attributes": {}}

    return json_for_each_split(
        data, "via.json", lambda own: {f"{stem}.jpg9": entry(stem, names) for stem, (*_, names) in own.items()}
    )


def createml(data):
    def box(name):
        left, top, width, height = sized(name)
        place = {"x": left + width / 2, "y": top + height / 2, "width": width, "height": height}
        return {"label": name, "coordinates": place}

    def entries(own):
        return [{"image": f"{stem}.jpg", "annotations": list(map(box, names))} for stem, (*_, names) in own.items()]

    return json_for_each_split(data, "_annotations.createml.json", entries)


def runs_of(name, by_rows=False):
    left, top, width, height = sized(name)
    if by_rows:
        return " ".join(f"{y * WIDTH + left + 1} {width}" for y in range(top, top + height))
    return " ".join(f"{x * HEIGHT + top + 1} {height}" for x in range(left, left + width))


def run_lengths(data, by_rows=False):
    files = images(data)
    for split, own in by_split(data).items():
        rows = (f"{stem}.jpg,{n},{runs_of(n, by_rows)}\n" for stem, (*_, names) in own.items() for n in names)
        files[f"{split}.csv"] = "ImageId,ClassId,EncodedPixels\n" + "".join(rows)
    return files


def panoptic(data):
    files, ids = images(data, "{split}2017/{stem}.jpg"), {"cat": 70_000, "dog": 258, "owl": 3}
    for split, own in by_split(data).items():
        document = json.loads(coco(data)[f"annotations/instances_{split}2017.json"])
        category = {each["name"]: each["id"] for each in document["categories"]}
        document["annotations"] = []
        for stem, (_, number, names) in own.items():
            pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
            for name in names:
                left, top, right, bottom = BOXES[name]
                pixels[top:bottom, left:right] = list(ids[name].to_bytes(3, "little"))
            files[f"annotations/panoptic_{split}2017/{stem}.png"] = saved(Image.fromarray(pixels), "PNG")
            segments = [{"id": ids[name], "category_id": category[name], "bbox": sized(name)} for name in names]
            document["annotations"].append({"image_id": number, "file_name": f"{stem}.png", "segments_info": segments})
        files[f"annotations/panoptic_{split}2017.json"] = json.dumps(document)
    return files


def instance_masks(data):
    classes = ["background", *classes_in(data)]
    files = images(data, "{split}/images/{stem}.jpg") | {"classes.txt": "\n".join(classes)}
    for stem, (split, _, names) in data.items():
        files[f"{split}/SegmentationObject/{stem}.png"] = mask_of(names, {n: 9 - at for at, n in enumerate(names)})
        files[f"{split}/SegmentationClass/{stem}.png"] = mask_of(names, {n: classes.index(n) for n in names})
    return files


OBJECT_LAYOUTS = [coco, voc, yolo, cvat, labelme, table, kitti, label_studio, via, createml]
MASK_LAYOUTS = [run_lengths, panoptic, instance_masks]  # these give objects with --targets


def class_folders(data):
    return {f"{split}/{names[0]}/{stem}.jpg": picture(number) for stem, (split, number, names) in data.items()}


def metadata(data):
    files = images(data)
    for split, own in by_split(data).items():
        rows = (f"{stem}.jpg,{names[0]}\n" for stem, (*_, names) in own.items())
        files[f"{split}/metadata.csv"] = "file_name,label\n" + "".join(rows)
    return files


def listed(data):
    files = {f"images/{names[0]}/{stem}.jpg": picture(number) for stem, (_, number, names) in data.items()}
    for split, own in by_split(data).items():
        files[f"meta/{split}.txt"] = "".join(f"{names[0]}/{stem}\n" for stem, (*_, names) in own.items())
    return files


CLASS_LAYOUTS = [class_folders, metadata, listed]


def inside(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def expected(data, has_objects=True):
    return Counter(
        (split, picture(number), tuple(sorted((name, BOXES[name]) for name in names)) if has_objects else names[0])
        for split, number, names in data.values()
    )


def written(output):
    """In the form of `expected`."""
    found = Counter()
    for split in manifest(output)["splits"]:
        for record in shardwright.read(output, split, decode=False):
            if "image/object/class/text" in record:
                sides = [record[f"image/object/bbox/{side}"] for side in ("xmin", "ymin", "xmax", "ymax")]
                boxes = (np.transpose(sides) * ((WIDTH, HEIGHT) * 2)).round(2).tolist()
                names = (name.decode() for name in record["image/object/class/text"])
                label = tuple(sorted(zip(names, map(tuple, boxes), strict=True)))
            else:
                label = record.get("label_text", b"").decode()
            found[re.sub("^val.*", "val", split), record.get("image") or record["image/encoded"], label] += 1
    return found
