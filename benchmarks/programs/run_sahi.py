"""SAHI's slice_coco, which writes a file for each tile: python run_sahi.py INPUT OUTPUT SIDE"""

import sys

from sahi.slicing import slice_coco

source, output, side = sys.argv[1], sys.argv[2], int(sys.argv[3])
slice_coco(
    f"{source}/annotations.json",
    source,
    "tiles",
    output,
    slice_height=side,
    slice_width=side,
    overlap_height_ratio=0.2,
    overlap_width_ratio=0.2,
    out_ext=".jpg",
)
