"""A TensorFlow Datasets builder for TIFFs of 13 bands: python tfds_bands.py INPUT OUTPUT bytes|zlib"""

import sys

import numpy as np
import tensorflow_datasets as tfds
import tifffile

ENCODING = sys.argv.pop()

from common import CLASSES, OUTPUT, labelled_files  # noqa: E402

tfds.core.utils.gcs_utils._is_gcs_disabled = True
tfds.disable_progress_bar()


class Scenes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        image = tfds.features.Tensor(shape=(64, 64, 13), dtype=np.uint16, encoding=ENCODING)
        features = tfds.features.FeaturesDict({"image": image, "label": tfds.features.ClassLabel(names=CLASSES)})
        return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

    def _split_generators(self, manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        for key, (path, label) in enumerate(labelled_files()):
            yield key, {"image": tifffile.imread(path), "label": label}


Scenes(data_dir=OUTPUT).download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
