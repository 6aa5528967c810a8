"""One record, read by the schema of its dataset or by the one that was inferred for it."""

from collections.abc import Sequence

from shardwright.containers.example import mismatch, parse_record
from shardwright.core.fields import RoleValues
from shardwright.core.geometry import Size
from shardwright.core.rejects import Reject
from shardwright.core.text import plain_text
from shardwright.core.values import LABEL
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.statistics import ExampleValues
from shardwright.features.base import ExportedLabels, Feature
from shardwright.features.image import StoredImage
from shardwright.features.keys import CLASS_TEXT
from shardwright.features.schema import Features
from shardwright.images.thumbnails import Thumbnail

_SIZE_ROLES = ("height", "width")


class Record:
    def __init__(self, example: ExampleValues, features: Features) -> None:
        self.example, self.features = example, features

    @classmethod
    def parse(cls, record: bytes, manifest: Manifest) -> "Record":
        """Raises ValueError for a record that does not fit the schema. An inferred one binds only the image."""
        example, lists = parse_record(record)
        if lists is not None:
            raise ValueError("a SequenceExample, not an Example")
        fields, found = manifest.features.fields, example
        if manifest.is_opaque:
            fields = {image.keys["image"]: image.fields["image"]} if (image := manifest.features.image) else {}
            found = {key: example[key] for key in fields if key in example}
        if problem := mismatch(fields, found):
            raise ValueError(problem)
        return cls(example, manifest.features)

    def values(self, feature: Feature | None) -> RoleValues:
        """A spatial target also gets the image's size."""
        keys = feature.keys if feature else {}
        if feature and feature.is_spatial and (image := self.features.image):
            keys = {role: image.keys[role] for role in _SIZE_ROLES if role in image.keys} | keys
        return {role: self.example[key].items if key in self.example else () for role, key in keys.items()}

    @property
    def image(self) -> StoredImage:
        """Raises ValueError."""
        if not (feature := self.features.image):
            raise ValueError("it holds no image")
        return feature.stored(self.values(feature))

    def text(self, role: str) -> str:
        """Of one of the image's keys, such as its filename."""
        return "".join(map(plain_text, self.values(self.features.image).get(role, ())[:1]))

    @property
    def caption(self) -> str:
        said = {name: each.describe(self.values(each)) for name, each in self.features.named_targets.items()}
        further = self.features.further_targets
        return "; ".join(f"{name} {text}" if name in further else text for name, text in said.items() if text)

    def further_classes(self) -> list[str]:
        """Each with its target's name, as in sex:male."""
        targets = self.features.further_targets.items()
        return [
            f"{name}:{plain_text(text)}" for name, each in targets for text in each.stored_classes(self.values(each))[1]
        ]

    def class_ids(self) -> Sequence[int]:
        return target.stored_classes(self.values(target))[0] if (target := self.features.target) else ()

    def classes(self) -> list[tuple[int, str]]:
        """The id and name of each. An id without a text is its own name."""
        ids, texts = target.stored_classes(self.values(target)) if (target := self.features.target) else ((), ())
        return list(zip(ids, map(plain_text, texts if len(texts) == len(ids) else ids), strict=True))

    def label_texts(self) -> list[str]:
        """The names of its classes, even where third-party records have them without ids."""
        if classes := self.classes():
            return [name for _, name in classes]
        texts = self.example.get(self.features.key_of(LABEL, "label")) or self.example.get(CLASS_TEXT)
        return list(map(plain_text, texts.items)) if texts and texts.kind == "bytes" else []

    def thumbnail(self) -> Thumbnail:
        """With its annotations drawn on it. Raises ValueError."""
        if not (image := self.features.image):
            raise ValueError("it holds no image")
        try:
            pixels = image.thumbnail(self.values(image))
            for name, feature in self.features.spatial.items():
                pixels = feature.draw(self.values(self.features[name]), pixels)
        except Reject as reject:
            raise ValueError(str(reject)) from None
        is_stretched = any(each.is_deep for each in self.features.images.values())
        place = [each.describe(self.values(each)) for each in self.features.variants]
        return Thumbnail(pixels, self.caption, " ".join([self.text("filename"), *place]), is_stretched)

    def export(self, size: Size) -> ExportedLabels:
        """Its labels. `size` is the image's. Raises ValueError."""
        exported = ExportedLabels()
        for name, feature in self.features.items():
            if name not in self.features.partners:
                feature.export(self.values(feature), size, exported)
        return exported

    def partner_files(self) -> dict[str, tuple[str, bytes]]:
        """By key: an extension and the content. Raises ValueError."""
        exported = ExportedLabels()
        for feature in self.features.partners.values():
            feature.export(self.values(feature), (0, 0), exported)
        return exported.files
