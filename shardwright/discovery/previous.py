"""What an update has to know of the dataset in OUTPUT while the input is still being read."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from shardwright.core.errors import REPLACING, DamageError
from shardwright.core.filenames import MANIFEST
from shardwright.dataset.manifest import Manifest, find_manifest
from shardwright.discovery.inputs import Inputs
from shardwright.storage.archives.member import archive_stem

MaskValue = tuple[str, int, str, int]  # a table and a value, with its class and id. An ignored value has no class.


class Remembered(Struct, frozen=True, omit_defaults=True):
    """How a dataset read its input. It is among the `inputs` of the manifest, and earlier releases wrote none."""

    folders: list[str] = []  # the name of each INPUT, the oldest first
    class_map: dict[str, str] = {}
    mask_values: list[MaskValue] = []

    @classmethod
    def of(cls, manifest: Manifest) -> "Remembered":
        found = manifest.inputs
        if "class_map" not in found and isinstance(pairs := manifest.options.get("class_map"), list):
            found = found | {"class_map": dict(pairs)}
        try:
            return msgspec.convert(found, cls)
        except msgspec.ValidationError as error:
            raise DamageError(f"{MANIFEST} is damaged: {error}.", REPLACING) from None


def _updated_dataset(inputs: Inputs) -> Manifest | None:
    found = find_manifest(inputs.output) if inputs.output and inputs.options.update else None
    return found[0] if found else None


def remembered(inputs: Inputs) -> Remembered:
    """Empty, unless this build updates a dataset."""
    old = _updated_dataset(inputs)
    return Remembered.of(old) if old else Remembered()


def formerly_mapped(inputs: Inputs) -> frozenset[str]:
    """The names in --class-map that were classes of the input once, and so are no slips if it lacks them now."""
    if not inputs.options.class_map or not (old := _updated_dataset(inputs)):
        return frozenset()
    if "class_map" not in old.inputs and isinstance(old.options.get("class_map"), str):
        return frozenset(inputs.class_map())  # an earlier release recorded only the name of the file
    return frozenset(Remembered.of(old).class_map)


def joined_names(inputs: Inputs) -> list[str]:
    """Where several inputs are joined, each image's name starts with one of these."""
    return [name for name, _ in inputs.source.inputs if name]


def input_folders(inputs: Inputs, before: Remembered) -> list[str]:
    """For `Remembered.folders`. A single INPUT has the name that it would have among several."""
    if not (names := joined_names(inputs)):
        return [archive_stem(inputs.source.root.url)]
    oldest = [same for name in before.folders if (same := _same_folder(name, names))]
    return list(dict.fromkeys([*oldest, *names]))


def moved_folders(inputs: Inputs, before: Remembered) -> tuple[tuple[str, str], ...]:
    """How the start of the images' names changes when an INPUT is added or taken away. The first that fits counts."""
    now = input_folders(inputs, before)
    is_joined = bool(joined_names(inputs))
    if len(before.folders) > 1:
        pairs = ((name, _same_folder(name, now)) for name in before.folders)
        return tuple((f"{old}/", f"{new}/" if is_joined else "") for old, new in pairs if new)
    if not is_joined:
        return ()
    if before.folders and _same_folder(before.folders[0], now):
        return (("", f"{now[0]}/"),)
    # The inputs may be the folders of the old one. Besides, an earlier release did not say whether it had several.
    return (*((f"{name}/", f"{name}/") for name in now), ("", f"{now[0]}/"))


def _same_folder(name: str, others: Sequence[str]) -> str:
    """An input's name has as many of the folders above it as tell it from the other inputs."""
    alike = (each for each in others if f"/{each}".endswith(f"/{name}") or f"/{name}".endswith(f"/{each}"))
    return name if name in others else next(alike, "")
