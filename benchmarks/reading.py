"""`load` beside a hand-tuned tf.data pipeline and Keras's folder reader: python -m benchmarks.reading IMAGES"""

import statistics
import sys
import tempfile
import time

import shardwright
from shardwright.pipeline import build

SIDE, BATCH, ROUNDS = 224, 64, 3


def hand_tuned(folder: str, resizes: bool):
    import tensorflow as tf

    features = {"image": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}

    def parse(record):
        example = tf.io.parse_single_example(record, features)
        image = tf.io.decode_jpeg(example["image"], channels=3)
        if resizes:
            image = tf.image.resize(image, (SIDE, SIDE), antialias=True)
        return tf.ensure_shape(image, (SIDE, SIDE, 3)), example["label"]

    files = tf.data.Dataset.list_files(f"{folder}/train-*")
    records = files.interleave(tf.data.TFRecordDataset, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)
    decoded = records.shuffle(2000).map(parse, tf.data.AUTOTUNE, deterministic=False)
    return decoded.batch(BATCH).prefetch(tf.data.AUTOTUNE)


def images_per_second(dataset) -> float:
    started = time.perf_counter()
    return sum(len(labels) for _, labels in dataset) / (time.perf_counter() - started)


def compare(title: str, datasets: dict) -> None:
    rounds = [{name: images_per_second(dataset) for name, dataset in datasets.items()} for _ in range(ROUNDS)]
    rates = {name: statistics.median(each[name] for each in rounds) for name in datasets}
    for position, (name, rate) in enumerate(rates.items()):
        print(f"| {title * (not position)} | {name} | {rate:,.0f} | {rates['load'] / rate:.2f} |", flush=True)


def main(images: str) -> None:
    with tempfile.TemporaryDirectory() as work:
        build(images, f"{work}/kept")
        build(images, f"{work}/resized", resize=SIDE, fit="stretch")
        import keras

        from_folder = keras.utils.image_dataset_from_directory(
            images, batch_size=BATCH, image_size=(SIDE, SIDE), verbose=False
        )
        print("| Shards | Reader | Images a second | load is this many times as fast |\n|---|---|---|---|")
        for name, resizes in (("resized", False), ("kept", True)):
            ours = shardwright.load(f"{work}/{name}", batch_size=BATCH, shuffle=True, resize=SIDE, fit="stretch")
            compare(
                name,
                {
                    "load": ours,
                    "hand-tuned": hand_tuned(f"{work}/{name}", resizes),
                    "Keras, from the folder": from_folder,
                },
            )


if __name__ == "__main__":
    main(sys.argv[1])
