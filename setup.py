"""Installs the one package `shardwright`, in which `pipeline` and `transforms` are links to the top level."""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent

setup(
    name="shardwright",
    version=re.findall(r'VERSION = "(.+)"', (HERE / "shardwright/version.py").read_text())[0],
    description="Images and labels in, verified TFRecord shards out, as one Apache Beam job.",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11,<3.14",
    packages=find_packages(include=["shardwright", "shardwright.*"]),
    package_data={"shardwright": ["py.typed"], "shardwright.report": ["*.css", "*.html"]},
    install_requires=[
        # pipeline/runners extends Beam's batch engine, so each new Beam is tested before it is let in.
        "apache-beam>=2.77,<2.80",
        "argcomplete>=3.5",
        "chardet>=7.7,<8",
        # It has no wheel for Linux on ARM, where Pillow resizes instead.
        "cykooz.resizer>=4.0,<5; platform_machine != 'aarch64'",
        "defusedxml>=0.7",
        "google-crc32c>=1.6",
        "imagecodecs>=2025.8.2",
        "ijson>=3.3",
        "isal>=1.6",
        "Jinja2>=3.1",
        "msgspec>=0.19",
        "nibabel>=5.3",
        "numpy>=2.0",
        "opencv-python-headless>=4.12; sys_platform != 'darwin'",
        "opencv-python-headless>=4.12,<5.1; sys_platform == 'darwin'",  # later wheels need macOS 15
        "Pillow>=12.1.1",
        "protobuf>=5.28.3",
        "pyarrow>=17",
        "pycocotools>=2.0.8",
        "pydicom>=3.0.1",
        "python-calamine>=0.4",
        "rich>=13.7",
        "PyYAML>=6.0.1",
        "shapely>=2.1",
        "simplejpeg>=1.9",
        "tenacity>=8.2",
        "tensorflow>=2.20",
        "tifffile>=2025.10.4",
        "xxhash>=3.4",
    ],
    extras_require={
        "arrayrecord": ["array_record>=0.8"],
        "aws": ["boto3>=1.36"],
        "gcp": ["apache-beam[gcp]>=2.77", "google-cloud-storage>=3.1"],
        "heic": ["pillow-heif>=1.0"],
        # KerasHub 0.26 to 0.32 do not import under Keras 3.16, and 0.25 needs sentencepiece without saying so.
        "model": ["keras-hub>=0.25.1,<0.26", "huggingface-hub>=1.0", "safetensors>=0.4", "sentencepiece>=0.2"],
        "video": ["av>=18.1"],  # its wheels bundle encoders under the GPL
    },
    entry_points={"console_scripts": ["shardwright = shardwright.pipeline.__main__:start"]},
)
