"""The usual loop that saves each slice and its mask as PNGs: python nibabel_slices.py INPUT OUTPUT LOW HIGH"""

import sys
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

source, output, low, high = Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]), float(sys.argv[4])
for folder in ("images", "masks"):
    (output / folder).mkdir(parents=True)
for path in sorted(source.glob("imagesTr/*.nii.gz")):
    scan, mask = (np.asanyarray(nibabel.load(each).dataobj) for each in (path, source / "labelsTr" / path.name))
    for number in range(scan.shape[2]):
        name = f"{path.name.removesuffix('.nii.gz')}_{number:04}.png"
        levels = np.rint(np.clip((scan[..., number].T - low) / (high - low), 0, 1) * 255).astype(np.uint8)
        Image.fromarray(levels).save(output / "images" / name)
        Image.fromarray(mask[..., number].T).save(output / "masks" / name)
