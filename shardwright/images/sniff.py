"""Tells an image's format from its first bytes."""

import re

HEAD_SIZE = 64

# Each group is named as Pillow names the format.
_SIGNATURES = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)"
    rb"|(?P<PNG>\x89PNG\r\n\x1a\n)"
    rb"|(?P<GIF>GIF8[79]a)"
    rb"|(?P<BMP>BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0)"
    rb"|(?P<WEBP>RIFF....WEBP)"
    rb"|(?P<TIFF>II[*+]\0|MM\0[*+])"
    rb"|(?P<AVIF>....ftyp(?:....){0,8}?avi[fs])"
    rb"|(?P<HEIF>....ftyp(?:hei[cmsx]|hev[cmsx]|mif1|msf1))"
    rb"|(?P<PPM>P[1-6]\s+(?:\#|\d+\s+\d+\s))"
    rb"|(?P<JPEG2000>\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51)",
    re.DOTALL,
)


def image_format(data: bytes) -> str:
    found = _SIGNATURES.match(data, 0, HEAD_SIZE)
    return found.lastgroup or "" if found else ""


def describe_non_image(data: bytes) -> str:
    text = data[:512].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer; run git lfs pull"
    if text.startswith(b"<"):
        kind = "an SVG drawing" if b"<svg" in text else "an XML page" if b"<?xml" in text else "an HTML page"
        return f"{kind}, perhaps from a failed download"
    if not data[:4096].strip(b"\0"):
        return "it is filled with zeros"
    if data.startswith((b"\xff\x0a", b"\0\0\0\x0cJXL ")):
        return "JPEG XL is not supported; convert it to JPEG or PNG"
    for start, kind in (
        (b"%PDF", "a PDF document"),
        (b"PK\3\4", "a ZIP archive"),
        (b"\x1f\x8b", "a gzip file"),
    ):
        if data.startswith(start):
            return kind
    return "plain text" if re.fullmatch(rb"[\s -~]*", text) else "its first bytes match no image format"
