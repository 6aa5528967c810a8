"""What the peers' scripts share. Each is run as: python SCRIPT INPUT OUTPUT [SIDE]"""

import os
import random
import sys

INPUT, OUTPUT = sys.argv[1:3]
SIDE = int(sys.argv[3]) if sys.argv[3:] else None
SHARDS = 16
CLASSES = sorted(os.listdir(INPUT))
os.makedirs(OUTPUT, exist_ok=True)


def labelled_files() -> list[tuple[str, int]]:
    files = [
        (f"{INPUT}/{name}/{file}", label)
        for label, name in enumerate(CLASSES)
        for file in os.listdir(f"{INPUT}/{name}")
    ]
    random.Random(0).shuffle(files)
    return files


def shard_path(number: int) -> str:
    return f"{OUTPUT}/train-{number:05d}-of-{SHARDS:05d}.tfrecord"
