"""Trains a small network to label each pixel: python examples/train_segmenter.py DATASET

Build DATASET from a folder of masks, or from outlines with --targets segmentation.
"""

import sys

import keras

import shardwright

IGNORED = 255  # padding, and pixels that nobody labelled


def train(path: str, epochs: int = 10) -> list[float]:
    """Returns each epoch's loss."""
    keras.utils.set_random_seed(0)
    training = shardwright.load(path, batch_size=8, shuffle=True, seed=0, resize=64)
    model = keras.Sequential(
        [
            keras.layers.Rescaling(1 / 255),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
            keras.layers.Conv2D(16, 3, padding="same", dilation_rate=2, activation="relu"),
            keras.layers.Conv2D(max(shardwright.read(path).classes.values()) + 1, 1),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), keras.losses.SparseCategoricalCrossentropy(True, ignore_class=IGNORED))
    return model.fit(training, epochs=epochs, shuffle=False).history["loss"]


if __name__ == "__main__":
    first, *_, last = train(sys.argv[1])
    print(f"The loss fell from {first:.2f} to {last:.2f}.")
