"""Stops a build that would leave evidence of other labels unread.

A reader claims an image by giving it a row, and a mask by marking it as ignored. This looks at what is left over: for
the unclaimed images, a file for each, a file that names many, or a companion for each. It knows no format.
"""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from shardwright import labels
from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import CAMERA_EXTENSIONS, IMAGE_EXTENSIONS, extension, without_extension
from shardwright.core.splits import is_split_name, is_training, split_in, split_in_path
from shardwright.core.text import count
from shardwright.core.vocabulary import hints_at_mask, names_a_collection
from shardwright.discovery.companions import Companions, Pairs, find_companions, is_measured
from shardwright.discovery.documents import MANY, Document, documents_in
from shardwright.discovery.file_sample import CLAIMED, UNCLAIMED, FileSample
from shardwright.discovery.pixel_looks import Looks
from shardwright.discovery.split_checks import one_of
from shardwright.labels.annotations.base import AnnotationReader
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import parts_of
from shardwright.labels.found_tables import column_of_classes, is_about_the_dataset
from shardwright.labels.search_area import folder_of, signature, stem_of
from shardwright.labels.wildcards import globs_for
from shardwright.storage.archives.member import is_collection
from shardwright.storage.archives.unpacking import has_hidden_part

# What cameras, editors and download tools leave beside a photograph.
_HARMLESS = CAMERA_EXTENSIONS | {"xmp", "aae", "mov", "mp4", "wav", "psd", "xcf", "dop", "pp3", "md5", "sha256", "bak"}
_OTHER_FORMATS = "docs/annotations.md lists the formats that are read, and shows how to pass any other from Python."
_NOT_UNPACKED = ("rar", "7z")
_FEW_COLUMNS = 12  # a table with more says much that the folders do not
_DEEP = 3  # folders. So far from the images, a file belongs to some program.
_FEW_IMAGES = 20  # as many as may illustrate a dataset that is packed


@dataclass(frozen=True)
class LeftOver:
    """Its checks raise UsageError."""

    sample: FileSample
    images: Sequence[str]  # the sample's unclaimed ones, but for those of a split without labels
    search: LabelSearch
    has_rows: bool  # whether a table or annotations give the labels
    classes: Mapping[str, str]  # of those images, where folders would give them

    def check(self) -> None:
        options = self.search.options
        if not self.images or options.has_label_rule:
            return
        self._check_columns_of_images()
        self._check_companions()
        if not (options.annotations or options.unannotated):
            self._check_files_for_each()
            self._check_documents()

    def _path(self, name: str) -> str:
        return self.search.source.root.real_path(name)

    def _stop(self, evidence: str, *candidates: Candidate) -> UsageError:
        """Going on without what was found is seldom what was meant, so it is named, and is no command to paste."""
        if self.has_rows:
            skip, keep = Candidate(unannotated="skip"), Candidate("if those have no objects", unannotated="keep")
            return UsageError(evidence, *candidates, skip, keep)
        if len(set(self.classes.values()) - {""}) > 1:
            return UsageError(f"{evidence} --labels-from folder takes all the pictures, by their folders.", *candidates)
        return UsageError(f"{evidence} --labels-from none takes all the pictures, without labels.", *candidates)

    def _check_columns_of_images(self) -> None:
        if self.has_rows or self.search.options.image_column:
            return
        for document in documents_in(self.sample, self.search):
            is_table = extension(document.name) in ("csv", "tsv", "txt", "jsonl")
            if is_table and document.names_many(self.images) and self._has_pairs(document):
                columns = ",".join(document.image_columns)
                raise self._stop(
                    f"{document.path} names several images in each row, and was not read.",
                    Candidate(labels_from=self._with_other_splits(document), image_column=columns),
                )

    def _has_pairs(self, document: Document) -> bool:
        """A file's name beside its path is one image, and so is the name that it had before."""
        cells = [document.columns[name] for name in document.image_columns]
        stems = set(map(stem_of, self.images))
        if len(cells) < 2 or any(stems.isdisjoint(map(stem_of, own)) for own in cells):
            return False
        return not any(one.endswith(other) or other.endswith(one) for one, other in zip(*cells[:2], strict=True))

    def _check_companions(self) -> None:
        looks = Looks(self.search.source.root)
        if not (found := find_companions(self.images, self.sample.named(CLAIMED), looks)):
            return
        if self.has_rows and (found.kind != "masks" or self.search.options.unannotated):
            return
        if found.kind != "masks" and not (self.has_rows or self.search.options.annotations):
            self._check_rows_of_companions(found)
        one, other = found.example
        what = {"masks": "looks like a mask of", "partners": "seems to belong to", "copies": "seems to be a copy of"}
        raise self._stop(
            f"{self._path(one)} {what[found.kind]} {other}, and so do other files. Each would be taken for an image.",
            *self._ways_to_pair(found, looks),
        )

    def _check_rows_of_companions(self, found: Companions) -> None:
        """Pictures that have rows of their own in a table are samples, and pairing them would drop those labels."""
        companions, images = zip(*next(iter(found.by_name.values())), strict=True)
        for document in documents_in(self.sample, self.search):
            has_both = document.names_many(companions) and document.names_many(images)
            if has_both and len(document.image_columns) == 1 and not document.repeats_the_folders(self.sample):
                self._check_table(document)

    def _ways_to_pair(self, found: Companions, looks: Looks) -> Iterator[Candidate]:
        globs = {name: tuple(map(self._path, globs_for(pairs))) for name, pairs in found.by_name.items()}
        images, partners = next(iter(globs.values()))[1], [f"{name}={glob}" for name, (glob, _) in globs.items()]
        if found.kind == "masks":
            yield from self._without_held_out_masks(found.by_name["mask"])
            masks = globs["mask"][0]
            input = [] if self._are_named_after_images(found.by_name["mask"]) else [images]
            yield Candidate(input=input, annotations=masks)
            yield Candidate("if each value is one object", input=input, annotations=masks, targets="instances")
        elif found.kind == "copies":
            yield Candidate("for one copy of each", input=images)
        yield Candidate("as pairs", input=images, pair=partners, labels_from="none")
        if found.kind == "partners":
            yield Candidate("as pairs with classes", input=images, pair=partners, labels_from="folder")
            if looks.differ_in_shape(*found.example) and not any(map(is_measured, found.by_name)):
                yield Candidate("without the partners, which have another shape", input=images)

    def _without_held_out_masks(self, masks: Pairs) -> Iterator[Candidate]:
        """In anomaly detection only held-out images have masks, and reading those would leave nothing to train on."""
        splits = {part for name in self.images for part in parts_of(folder_of(name)) if is_split_name(part)}
        of_masks, of_images = ({split_in_path(folder_of(name)) for name in names} for names in zip(*masks, strict=True))
        are_held_out = of_masks == {""} and all(split and not is_training(split) for split in of_images)
        if are_held_out and any(is_training(name.lower()) for name in splits) and not self.has_rows:
            yield Candidate(
                "without the masks, which only held-out images have", split_folders=",".join(sorted(splits))
            )

    def _are_named_after_images(self, masks: Pairs) -> bool:
        return not self.search.input.glob and all(stem_of(image) in stem_of(mask) for mask, image in masks)

    def _check_files_for_each(self) -> None:
        if pairs := _files_for_each(self.images, self.sample):
            raise self._stop(
                f"Many images have a file of their name that was not read, such as {self._path(pairs[0][0])}. "
                f"{_OTHER_FORMATS}",
                *(() if self.has_rows else self._ways_to_read(pairs)),
            )

    def _ways_to_read(self, pairs: Pairs) -> Iterator[Candidate]:
        """The format may be a known one, under names that no reader looks for."""
        files, images = map(self._path, globs_for(pairs))
        yield from self._targets_to_ask_for("boxes")
        if extension(files) not in ("txt", "caption", "xml", "json"):
            return
        if extension(files) in ("xml", "json") or Document(pairs[0][0], self.search).has_boxes:
            yield Candidate(input=images, annotations=files)
        else:
            asked = list(self._targets_to_ask_for("captions"))
            yield from asked or [Candidate(input=images, annotations=files, targets="captions")]

    def _targets_to_ask_for(self, target: str) -> Iterator[Candidate]:
        """Some formats are read only when they are asked for."""
        if not self.has_rows:
            asked = dataclasses.replace(self.search, options=self.search.options.changed(targets=(target,)))
            formats = (kind for kind in labels.READERS if issubclass(kind, AnnotationReader) and target in kind.offers)
            if any(kind.is_seen(asked) for kind in formats):
                yield Candidate(targets=target)

    def _check_documents(self) -> None:
        labelled = set(map(stem_of, self.sample.named(CLAIMED)))  # a file that names those says nothing of their copies
        images = [name for name in self.images if stem_of(name) not in labelled]
        tops = {name.partition("/")[0] for name in images}
        for document in documents_in(self.sample, self.search):
            if self.has_rows and stem_of(document.name) == "metadata":
                continue
            is_near = document.name.count("/") < _DEEP or document.name.partition("/")[0] in tops
            if is_near and not self.has_rows and hints_at_mask(stem_of(document.name)) and document.is_all_numbers:
                raise self._stop(f"{document.path} seems to hold annotations, and was not read. {_OTHER_FORMATS}")
            if images and document.names_many(images) and not document.repeats_the_folders(self.sample):
                self._check_table(document)

    def _check_table(self, document: Document) -> None:
        evidence = f"{document.path} names many of the images, and was not read."
        if self.has_rows:
            raise self._stop(evidence)
        tables = self._with_other_splits(document)
        if not document.confirms(self.classes) or document.has_splits:
            ways = [*_as_labels(document, tables), *self._targets_to_ask_for("boxes")]
            raise self._stop(evidence if document.image_columns else f"{evidence} {_OTHER_FORMATS}", *ways)
        if len(document.columns) > _FEW_COLUMNS:
            raise UsageError(evidence, Candidate(labels_from="folder"), Candidate(labels_from=tables))

    def _with_other_splits(self, document: Document) -> list[str]:
        return like_tables(document.name, self.sample, self.search)


def like_tables(table: str, sample: FileSample, search: LabelSearch) -> list[str]:
    """Its path, and those of its like for the other splits or in the folders beside its own."""

    def form(name: str) -> list[str]:
        return [part.lower().replace(split_in(part) or "/", "") for part in name.split("/")]

    def is_alike(name: str) -> bool:
        if form(name) == form(table):
            return True
        has_its_name = form(name)[-1] == form(table)[-1] and name.count("/") == table.count("/")
        return has_its_name and Document(name, search).columns.keys() == Document(table, search).columns.keys()

    return [search.source.root.real_path(name) for name in sorted(sample.documents) if is_alike(name)]


def _as_labels(document: Document, tables: list[str]) -> Iterator[Candidate]:
    """Coordinates without a header would be taken for classes."""
    has_header = not all(map(str.isdigit, document.columns))
    if document.columns and (has_header or not document.has_boxes):
        if document.text_column:
            yield Candidate(labels_from=tables, label_column=f"{document.text_column}:text")
        yield Candidate(labels_from=tables)


def _files_for_each(images: Sequence[str], sample: FileSample) -> Pairs:
    """Each with its image, if many images have a file whose name is theirs, or holds it."""
    stems, others = Counter(map(stem_of, images)), defaultdict[str, dict[str, str]](dict)
    taken, sampled = {(signature(folder_of(name)), stem_of(name)) for name in sample.named(CLAIMED)}, Counter[str]()
    for each in sample.files:
        if each.kind in (UNCLAIMED, CLAIMED, *_HARMLESS, *IMAGE_EXTENSIONS) or has_hidden_part(each.name):
            continue
        sampled[each.kind] += 1
        stem = without_extension(stem_of(each.name))
        pieces = (stem, re.sub("[ ._-][A-Za-z]+$", "", stem), re.sub("^[A-Za-z]+[ ._-]", "", stem))
        own = next((piece for piece in pieces if piece in stems), None)
        if own and not is_about_the_dataset(stem) and (signature(each.folder), own) not in taken:
            others[each.kind][own] = each.name
    tops = {name.partition("/")[0] for name in images}  # another export may have files of the same names
    for kind, files in sorted(others.items(), key=lambda pair: min(pair[1].values()).partition("/")[0] not in tops):
        # One folder of such files may serve many folders of images, and the sample then has few of them.
        in_all = len(files) / sampled[kind] * sample.totals[kind] if not taken else 0
        in_sample = sum(stems[stem] for stem in files)
        if in_sample > max(1, MANY * len(images)) or in_all > max(1, MANY * sample.totals[UNCLAIMED]):
            by_stem = {stem_of(name): name for name in images}
            return sorted((file, by_stem[stem]) for stem, file in files.items())
    return ()


def check_held_out_labels(sample: FileSample, images: Sequence[str], classes: set[str], search: LabelSearch) -> None:
    """`images` lie in a split without class folders. Raises UsageError for a file that gives them their `classes`."""
    for document in documents_in(sample, search) if len(images) > 1 else ():
        if not document.names_many(images):
            continue
        if column := column_of_classes(document.columns, classes):
            raise UsageError(
                f"{document.path} gives classes to images such as {min(document.named(images) or images)}, and was "
                "not read.",
                Candidate(labels_from=document.path, label_column=column),
                Candidate("to leave them without labels", labels_from="folder"),
            )


def check_unread_lists(sample: FileSample, search: LabelSearch) -> None:
    """For a dataset that is all train. Raises UsageError for a file that puts some of its images into another split."""
    images = [*sample.named(UNCLAIMED), *sample.named(CLAIMED)]
    stems, without = set(map(stem_of, images)), Candidate("to go without the lists", splits_from="none")
    for document in documents_in(sample, search):
        stem, kind = stem_of(document.name), extension(document.name)
        word = split_in(stem)
        if not word or is_training(word) or stem in stems:
            continue
        if kind in ("txt", "lst") and stem.lower() == word and not document.text.strip():
            raise UsageError(
                f"{document.path} is empty, so no image would be in {word} and all would be written as train. Restore "
                "or delete that list.",
                without,
            )
        if kind in ("txt", "csv", "tsv", "lst") and len(document.named(images)) >= min(2, len(images)):
            lists = search.source.root.real_path(
                re.sub(f"(?i){word}(?=[^/]*$)", _splits_beside(document, sample), document.name)
            )
            raise UsageError(
                f"{document.path} lists some of the images as {word}, and all would be written as train.",
                Candidate(splits_from=lists),
                without,
            )


def _splits_beside(document: Document, sample: FileSample) -> str:
    """As a part of a glob. A wildcard would also match a list of all images."""
    names = (stem_of(name) for name in sample.documents if folder_of(name) == folder_of(document.name))
    words = {found[0] for name in names if split_in(name) and (found := re.search(f"(?i){split_in(name)}", name))}
    return one_of(sorted(words))


def check_packed_files(sample: FileSample, search: LabelSearch, has_classes: bool) -> None:
    """Raises UsageError where a few loose pictures would be taken for a dataset that lies beside them, packed."""
    root, images = search.source.root, sample.named(UNCLAIMED)
    most = _FEW_IMAGES if has_classes else len(images)  # whose sizes are known
    if sample.totals[CLAIMED] or sample.totals[UNCLAIMED] > most or search.options.has_label_rule:
        return

    def size(name: str) -> int:
        return entry.size if (entry := root.stat(name)) else 0

    packed = [each for each in sample.files if is_collection(each.name) or each.kind in _NOT_UNPACKED]
    packed = [each for each in packed if each.kind not in ("csv", "bin", "npy")]  # a project has those anyway
    sizes = {each: size(each.name) for each in packed[:100] if not has_hidden_part(each.name)}
    sizes = {each: own for each, own in sizes.items() if not _is_unpacked(each.name, own, images, size)}
    is_one_figure = len(images) == 1 and not folder_of(images[0])
    is_named = len(images) <= _FEW_IMAGES and any(names_a_collection(stem_of(each.name)) for each in sizes)
    if sizes and (is_one_figure or (is_named and not has_classes) or sum(sizes.values()) > 2 * sum(map(size, images))):
        largest = max(sizes, key=sizes.__getitem__)
        if largest.kind in _NOT_UNPACKED:
            raise UsageError(
                f"{root.real_path(largest.name)} may hold the dataset, and is a kind of archive that is not read. "
                "Unpack it. --labels-from folder or none takes the loose images instead."
            )
        alike = [root.real_path(each.name) for each in sizes if each.kind == largest.kind]
        raise UsageError(
            f"{root.real_path(largest.name)} may hold the dataset, and was not read, since {search.source} also has "
            f"{count(sample.totals[UNCLAIMED], 'loose image')}. --labels-from folder or none takes those instead.",
            Candidate(input=alike),
            Candidate(input=root.real_path(largest.name)),
        )


def _is_unpacked(archive: str, packed: int, images: Sequence[str], size: Callable[[str], int]) -> bool:
    """Whether a folder of its name lies beside it, with too many bytes of images to be a mere preview."""
    folder = f"{archive.rpartition('.')[0].removesuffix('.tar')}/"
    return 2 * sum(size(name) for name in images if name.startswith(folder)) > packed


def lists_addresses(sample: FileSample, search: LabelSearch) -> str:
    """The path of a file with a web address on most lines, if there is one."""
    for document in documents_in(sample, search):
        lines = document.text[:100_000].splitlines()
        if 2 * sum(bool(re.search("https?://", line)) for line in lines) > len(lines):
            return document.path
    return ""
