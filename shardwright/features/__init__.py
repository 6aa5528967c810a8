"""What a record holds. Each kind of feature has a file here, and registers itself when that is imported."""

from shardwright.features import (
    captions,
    columns,
    image,
    labels,
    masks,
    objects,
    page_facts,
    paired_image,
    texts,
    variant,
)

__all__ = [
    "captions",
    "columns",
    "image",
    "labels",
    "masks",
    "objects",
    "page_facts",
    "paired_image",
    "texts",
    "variant",
]
