"""Whether bytes that were taken for Windows-1252 read like a Western language."""

import re
from itertools import islice

_LETTER = "À-ÖØ-öø-ÿŠšŒœŽžŸ"
_SIGN = "¡-¬®-¿×÷ƒ†‡ˆ‰˜€™"
_UNLIKELY = re.compile(
    rf"[{_LETTER}]{{3}}"  # Cyrillic, Greek, Korean, Chinese
    rf"|[{_LETTER}](?![®™°»])[{_SIGN}]|(?![¡¿«])[{_SIGN}][{_LETTER}{_SIGN}]"
    r"|[ÂÃ][^\0-\x7f]|â€|(?<![^\W\d])[À-ÖØ-Þ]{2}(?!\w)"  # UTF-8, GBK
    r"|[ƒ†‡ˆ‰˜¤¦¨¬¯¸¹³][A-Za-z@\[\\\]^_`{|}~]|(?<![\w.!?])[”’‚›][A-Z@-`]"  # Shift-JIS, Central European
)


def garbled_piece(data: bytes) -> str:
    """Empty where nothing looks odd."""
    for run in islice(re.finditer(rb"[\x80-\xff]{1,20}", data), 5000):
        text = data[max(0, run.start() - 1) : run.end() + 1].decode("cp1252", "replace")
        if _UNLIKELY.search(text):
            return text.strip(',;|"\t\r\n ')
    return ""
