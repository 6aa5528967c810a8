"""A label as it was written, until all labels together show whether it is a class, a number or tags."""

import re

from shardwright.model.names import label_kind
from shardwright.model.rejects import Reason, Reject
from shardwright.model.target import LabelRules, Target

LIST = "list"
_PRINTED_LIST = re.compile(r"""\[\s*['"].*['"]\s*\]""", re.DOTALL)  # as JSON or pandas puts one into a cell


class RawLabel(Target, frozen=True, gc=False):
    label: str | tuple[str, ...]

    def clue(self) -> str:
        return (
            label_kind(self.label) if isinstance(self.label, str) and not _PRINTED_LIST.fullmatch(self.label) else LIST
        )

    def as_written(self) -> object:
        return self.label

    def is_blank(self) -> bool:
        return self.label == ""

    def settled(self, rules: LabelRules) -> Target:
        return rules.kind.parse(self.label, rules)


def only_label(label: str | tuple[str, ...]) -> str:
    if isinstance(label, str):
        return label
    if len(label) != 1:
        raise Reject(Reason.NOT_ONE_LABEL, f"it has {len(label)}; use --label-type multi")
    return label[0]


def texts_in(target: Target | None) -> list[str]:
    """The class names and captions that it would put into a dataset."""
    written = target.as_written() if target else None
    texts = written if isinstance(written, tuple) else (written,)
    return [*(text for text in texts if isinstance(text, str)), *(target.classes() if target else ())]
