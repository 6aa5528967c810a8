"""A TensorFlow Datasets builder. It keeps each file's bytes and checks none."""

import tensorflow_datasets as tfds
from common import CLASSES, OUTPUT, labelled_files

tfds.core.utils.gcs_utils._is_gcs_disabled = True
tfds.disable_progress_bar()


class Photographs(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(names=CLASSES)}
        # The files come shuffled. Even so, it spills a large dataset to disk before it writes the shards.
        return tfds.core.DatasetInfo(
            builder=self, features=tfds.features.FeaturesDict(features), disable_shuffling=True
        )

    def _split_generators(self, manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        for key, (path, label) in enumerate(labelled_files()):
            yield key, {"image": path, "label": label}


Photographs(data_dir=OUTPUT).download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
