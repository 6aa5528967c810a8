"""Trains a small network on the demo dataset: ./run_local.sh, then python examples/train_keras.py demo/dataset"""

import sys

import keras

import shardwright


def train(path: str) -> float:
    keras.utils.set_random_seed(0)
    training = shardwright.load(path, "train", batch_size=16, shuffle=True, seed=0, resize=32)
    validation = shardwright.load(path, "validation", batch_size=16, resize=32)
    model = keras.Sequential(
        [
            keras.layers.Rescaling(1 / 255),
            keras.layers.Conv2D(16, 3, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(32, 3, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Flatten(),
            keras.layers.Dense(len(shardwright.read(path).classes)),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.003), loss, metrics=["accuracy"])
    model.fit(training, validation_data=validation, epochs=8, shuffle=False)
    return model.evaluate(shardwright.load(path, "test", batch_size=16, resize=32))[1]


if __name__ == "__main__":
    print(f"Test accuracy: {train(sys.argv[1]):.0%}")
