"""What the join needs of anything that gives images columns: tables, a file for each image, lists of splits."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from msgspec import Struct

from shardwright.core.filenames import comparable, without_extension
from shardwright.core.listing import File, LabelNotes, ListingItem, Row
from shardwright.sources.base import Branch
from shardwright.sources.combined import notes_in

if TYPE_CHECKING:
    from shardwright.labels.base import LabelSearch

# The two rounds that sources share. Any other is a source's own, and goes by the option that names the source.
BY_PLACE, BY_NAME = "folder and name", "name"
MOST_FACTS = 50_000  # of one source
_AROUND_PARTS = re.compile("^ +|(?<=/) +")


class Claim(Struct, frozen=True, gc=False):
    """Something that belongs to an image which is still to be found."""

    source: str
    name: str  # of the image as a row or a list has it, or of the file itself
    detail: Any = None  # whatever else its source needs to read it
    is_repeat: bool = False  # an earlier image has this claim too


class Claimed(Struct, frozen=True, gc=False):
    image: File | Row
    claims: tuple[Claim, ...] = ()

    @property
    def name(self) -> str:
        return self.image.name


class Fact(Struct, frozen=True, order=True, gc=False):
    """Something that turns up in a source's listing, and that it has to know wherever it reads."""

    source: str
    text: str


Matches: TypeAlias = Iterable[tuple[Claim, Sequence[str]]]  # every claim, with the names of its images, if any
ClaimsOf: TypeAlias = Callable[[Row, str], Sequence[Claim]]  # by the name of their source


@dataclass(frozen=True, kw_only=True)
class ColumnSource:
    """It lists claims, matches them with images, and reads them into columns. The base does none of that.

    It goes to every worker, so it holds nothing for each image.
    """

    name: str  # unique within a build
    scope: str = ""  # the folder of its export with a closing slash, if INPUT has several

    @property
    def rounds(self) -> Sequence[str]:
        """Those in which its claims are matched."""
        return ()

    def uses(self, image: str) -> bool:
        """Whether this file of INPUT is a mask or a partner, and so makes no record."""
        return False

    def list(
        self, branch: Branch, search: "LabelSearch", *, to_the_bottom: bool
    ) -> Iterator[Claim | Fact | LabelNotes | Branch]:
        """As `Source.list`."""
        return iter(())

    def likely_image(self, claim: Claim) -> str:
        """Its path in INPUT, which gives the claim its keys in the shared rounds."""
        return claim.name

    @property
    def has_other_stems(self) -> bool:
        """Whether a likely image may have only its `shared_stem` in common with the real one."""
        return False

    @property
    def takes_whole_folders(self) -> bool:
        """Whether it has to see all the images of a folder at once."""
        return False

    def key_of_claim(self, claim: Claim) -> str:
        """In a round of its own."""
        raise NotImplementedError

    def key_of_image(self, image: File | Row) -> str:
        """In a round of its own."""
        raise NotImplementedError

    def match(self, claims: Sequence[Claim], images: Sequence[Claimed], round: str) -> Matches:
        """`images` are sorted by name. They are all that share a key with a claim, and perhaps others."""
        raise NotImplementedError

    @property
    def has_facts(self) -> bool:
        return False

    def with_facts(self, facts: Sequence[str], search: "LabelSearch") -> Self:
        """The first MOST_FACTS, sorted."""
        return self

    def with_path_columns(self, row: Row, claims: Sequence[Claim], search: "LabelSearch") -> Row:
        """With what the named wildcards in the paths of its files give an image."""
        return row

    def read(self, rows: Sequence[Row], claims_of: ClaimsOf, search: "LabelSearch") -> Iterable[ListingItem]:
        """Each row with the columns that its claims give, and any notes."""
        return rows

    def file_of(self, claim: Claim, search: "LabelSearch") -> str | None:
        """The name in INPUT of the file that a claim stands for, if it stands for one there."""
        return None

    @property
    def whole_files(self) -> Sequence[str]:
        """The paths of the files that it reads for many images at once."""
        return ()

    def left_over(self, claim: Claim) -> Iterable[ListingItem]:
        """What becomes of a claim that found no image."""
        return ()

    @property
    def has_strays(self) -> bool:
        """Whether that depends on the other files in the claim's folder, and so is for `stray` to say."""
        return False

    def stray(self, claim: Claim, is_in_used_folder: bool, search: "LabelSearch") -> Iterable[ListingItem]:
        return ()

    def split_lists(self) -> Mapping[str, str] | None:
        """The splits of the lists that it names, by their paths in INPUT. None where it does not decide the splits."""
        return None

    @property
    def formats(self) -> Sequence[type]:
        """The classes of its readers."""
        return ()

    def scoped(self, notes: LabelNotes) -> LabelNotes:
        return notes_in(self.scope.removesuffix("/"), notes) if self.scope else notes


def name_key(name: str) -> str:
    """The same for all the ways in which a label file could spell a path."""
    key = without_extension(comparable(name)).casefold()
    return _AROUND_PARTS.sub("", key) if " " in key else key  # a table's cells have lost the spaces around them


def may_have_many_namesakes(name: str) -> bool:
    """As in 004211/image.jpg, where it is the folder that tells images apart."""
    folder, _, base = name.rpartition("/")
    return sum(map(str.isdigit, folder)) > 3 and sum(map(str.isdigit, base)) < 3
