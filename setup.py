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
    python_requires=">=3.11",
    packages=find_packages(include=["shardwright", "shardwright.*"]),
    package_data={"shardwright": ["py.typed"], "shardwright.report": ["*.css", "*.html"]},
    install_requires=[
        # pipeline/runners extends Beam's batch engine, so each new Beam is tested before it is let in.
        "apache-beam>=2.77,<2.79",
        "chardet>=7.7,<8",
        "cykooz.resizer>=4.0,<5",
        "defusedxml>=0.7",
        "google-crc32c>=1.5",
        "imagecodecs>=2025.8.2",
        "ijson>=3.3",
        "isal>=1.6",
        "Jinja2>=3.1",
        "msgspec>=0.19",
        "numpy>=1.26",
        "opencv-python-headless>=4.12",
        "Pillow>=11.3",
        "protobuf>=4.25",
        "pyarrow>=14",
        "pycocotools>=2.0.8",
        "python-calamine>=0.4",
        "rich>=13.7",
        "PyYAML>=6.0.1",
        "simplejpeg>=1.9",
        "tensorflow>=2.20",
        "tifffile>=2025.10.4",
        "xxhash>=3.4",
    ],
    extras_require={
        "aws": ["boto3>=1.28"],
        "gcp": ["apache-beam[gcp]", "google-cloud-storage>=2.18"],
        "heic": ["pillow-heif>=1.0"],
    },
    entry_points={"console_scripts": ["shardwright = shardwright.pipeline.cli:run"]},
)
