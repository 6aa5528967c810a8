"""The least that embeds a folder of JPEGs with the same model at the same size: embed_loop.py FOLDER MODEL"""

import sys
from pathlib import Path

import cv2
import keras_hub
import numpy as np
import tensorflow as tf
from PIL import Image

SIDE = 112

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
cv2.setNumThreads(1)
backbone = keras_hub.models.Backbone.from_preset(f"hf://{sys.argv[2]}", image_shape=(SIDE, SIDE, 3))


@tf.function(input_signature=[tf.TensorSpec((None, SIDE, SIDE, 3))])
def embed(pixels):
    return backbone({"images": (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)})[:, 0]


def square(path):
    with Image.open(path) as image:
        return cv2.resize(np.asarray(image.convert("RGB")), (SIDE, SIDE), interpolation=cv2.INTER_AREA)


paths = sorted(path for path in Path(sys.argv[1]).rglob("*") if path.is_file())
batches = (np.array(list(map(square, paths[at : at + 16])), np.float32) for at in range(0, len(paths), 16))
print(len(np.concatenate(list(map(embed, batches)))))
