"""`build --help`: one screen, with the flags that most people need. `--help-all` lists every flag."""

EXAMPLES = {
    "A folder for each class": "shardwright build photos records",
    "Labels in a table, with splits and a fixed size": (
        "shardwright build photos records --labels-from labels.csv \\\n"
        "    --split train=0.8,validation=0.1,test=0.1 --resize 256"
    ),
    "Say the layout yourself, and keep each patient in one split": (
        "shardwright build 'scans/{label}/{group}_*.png' records --folds 5"
    ),
}
FLAGS = {
    "Labels": {
        "--labels-from FILE": "A table of labels, or: folder, filename, none.",
        "--label-column NAME": "The table's column that holds the label.",
        "--annotations PATH": "Boxes or masks, if they are not inside INPUT.",
        "--targets KINDS": "What to keep of them, such as boxes,instances.",
        "--classes NAMES": "The classes to keep, in the order of their ids.",
        "--pair NAME=PATH": "A second image in each record, such as a depth map.",
    },
    "Splits": {
        "--split SHARES": "Split the images, as in train=0.9,test=0.1.",
        "--split-group COLUMN": "Keep images that share this value in one split.",
        "--folds N": "Make folds for cross-validation.",
        "--limit N": "Take only so many images.",
    },
    "Images": {
        "--resize SIZE": "Store images at this size: 256, or 640x480.",
        "--augment STEPS": "Store changed copies, as in flip,rotate=15.",
        "--dtype TYPE": "Keep 16-bit or float pixels at their full depth.",
        "--tile SIZE": "Cut large images into tiles.",
    },
    "Output": {
        "--format FORMAT": "tfrecord, arrayrecord, webdataset or parquet.",
        "--shard-size SIZE": "The largest size of a shard. Default: 200MB.",
        "--update": "Bring the dataset in OUTPUT up to date.",
        "--overwrite": "Replace the dataset in OUTPUT.",
        "--plan": "Write nothing; show what the build would give.",
        "--quiet": "Print only warnings and errors.",
    },
}


def short_help() -> str:
    lines = [
        "usage: shardwright build INPUT... OUTPUT [options]",
        "",
        "Turn images and their labels into verified TFRecord shards. INPUT is a folder,",
        "a glob, an archive or a Parquet file. A path may be local, gs:// or s3://.",
        "Exports such as COCO, Pascal VOC and YOLO need no option.",
        "",
        "Examples:",
    ]
    for purpose, command in EXAMPLES.items():
        lines += [f"  # {purpose}", *(f"  {line}" for line in command.splitlines()), ""]
    for title, flags in FLAGS.items():
        lines += [f"{title}:", *(f"  {usage:<22}{meaning}" for usage, meaning in flags.items()), ""]
    lines.append("shardwright build --help-all lists every option.")
    return "\n".join(lines)
