"""Whether a column of labels is more likely one of captions."""

import re
from collections.abc import Sequence

from shardwright.labels.tables.columns import is_caption_name
from shardwright.labels.tables.table import Cell, TableError, excerpt

_SMALL_WORD = re.compile(r"(^(an?|the|this|two|ein|eine|une?|una)|\s(an?|the|is|are|in|on|with|at))\s", re.IGNORECASE)


def _is_sentence(text: str, is_expected: bool) -> bool:
    words = len(text.split())
    if words >= 3 and (is_expected or (text[-1] in ".!?" and text.split()[-1].strip(".").lower() != "sp")):
        return True
    is_unspaced_script = len(text) >= 8 and min(text) >= "\u3000"
    return (
        text[-1] in "。！？"
        or (is_expected and is_unspaced_script)
        or words >= 9
        or (words >= 4 and bool(_SMALL_WORD.search(text)))
    )


def check_for_sentences(column: str, cells: Sequence[Cell]) -> list[str]:
    """Refuses captions. Sentences that recur can be classes, as in a set of actions, and give a warning."""
    texts = [text[:500].strip() for cell in cells for text in ((cell,) if isinstance(cell, str) else cell) if text]
    sentences = [text for text in texts if text and _is_sentence(text, is_caption_name(column))]
    if 2 * len(sentences) <= len(texts):
        return []
    found = f"column {excerpt(column)} holds sentences, such as {excerpt(sentences[0])}"
    ways = "For captions, give --targets captions. If each is a class, give --label-type class"
    if is_caption_name(column) or 2 * len(set(sentences)) > len(sentences):
        raise TableError(f"its {found}. {ways}; if they are tags, --label-type multi")
    return [f"The {found}, which became classes. {ways}."]
