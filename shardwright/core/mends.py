"""The options that may spare images their rejection, by its reason. A trial shows which of them do."""

import re
from collections.abc import Mapping

from shardwright.core.errors import Candidate
from shardwright.core.rejects import Reason

_KEEPING_VALUES = [Candidate("to keep their values", dtype=dtype) for dtype in ("uint16", "int16", "float32")]
_FILLING_GAPS = Candidate("to store 0 where there is no data", nodata=0)
_SKIPPING = Candidate("to leave those out", unannotated="skip")
_MENDS = {
    Reason.TOO_DEEP: _KEEPING_VALUES,
    Reason.NO_FIT: [*_KEEPING_VALUES, _FILLING_GAPS],
    Reason.HAS_NAN: [Candidate("to keep NaN", dtype="float32"), _FILLING_GAPS],
    Reason.PAGES: [
        Candidate("for a record of each page", pages="each"),
        Candidate("if the pages are the bands of one image", pages="bands"),
        Candidate("for the first page alone", pages="first"),
    ],
    Reason.BANDS: [Candidate("for every band", bands="all"), Candidate("for the first three bands", bands="1,2,3")],
    Reason.INVISIBLE: [Candidate("on black", background="black"), Candidate("on white", background="white")],
    Reason.NOT_ONE_LABEL: [Candidate("if they are tags", label_type="multi")],
    Reason.ROWS_DISAGREE: [Candidate("for a record of each row", each_row=True)],
    Reason.NO_ROW: [_SKIPPING],
    Reason.NOT_ANNOTATED: [_SKIPPING],
    Reason.NO_OUTLINE: [Candidate("for the boxes alone", targets="boxes")],
}
_HINT = re.compile("[;:] (that stands for no data, so )?(give|use) --(dtype|nodata|pages|bands all|label-type).*")
# No sample shows the range of all the images, and one that is too narrow would clip them unnoticed.
_OWN_RANGE = ". For pictures of 8 bits, only you can say what is black and white, with --value-range=LOW:HIGH"


def mends_for(reasons: Mapping[Reason, int]) -> list[Candidate]:
    """For the commonest of the reasons that has any."""
    ranked = sorted(reasons, key=lambda reason: (-reasons[reason], reason))
    return next((_MENDS[reason] for reason in ranked if reason in _MENDS), [])


def without_hint(message: str) -> str:
    """A line of rejects.jsonl names flags that nobody has tried. A stop has its ways on instead."""
    return _HINT.sub(lambda hint: _OWN_RANGE if "--value-range" in hint[0] else "", message)
