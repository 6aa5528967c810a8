"""Tells an image's format from its first bytes."""

import re
import zlib

from shardwright.core.rejects import Reason, Reject

HEAD_SIZE = 132
STREAM_HEAD_SIZE = 4096  # for a volume or a video
GZIP_MAGIC = b"\x1f\x8b"

# Each group is named as Pillow names the format.
_SIGNATURES = re.compile(
    # A DICOM file's preamble may be a TIFF's header. An old one has none, and starts with one of these elements.
    rb"(?P<DICOM>.{128}DICM|\x08\0(?:\0\0.{8}\x08\0)?[\5\x08\x16]\0.{4}(?:ISO_IR|ORIGINAL|DERIVED|1\.2\.840))"
    rb"|(?P<JPEG>\xff\xd8\xff)"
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
_NIFTI = re.compile(rb"(?:\x5c\x01\0\0|\0\0\x01\x5c).{340}n[+i]1\0|(?:\x1c\x02\0\0|\0\0\x02\x1c)n[+i]2\0", re.DOTALL)
# Each group is named as FFmpeg names the demuxer.
_VIDEOS = re.compile(
    rb"(?P<mov>....(?:ftyp|moov|mdat|free|skip|wide))"
    rb"|(?P<matroska>\x1a\x45\xdf\xa3)"
    rb"|(?P<avi>RIFF....AVI )"
    rb"|(?P<mpegts>(?:G.{187}){3}|(?:....G.{187}){3})"
    rb"|(?P<mpeg>\0\0\x01\xba)"
    rb"|(?P<mpegvideo>\0\0\x01\xb3)"
    rb"|(?P<asf>\x30\x26\xb2\x75\x8e\x66\xcf\x11)"
    rb"|(?P<flv>FLV\x01)"
    rb"|(?P<ogg>OggS\0)",
    re.DOTALL,
)
# Images all the same, which turn up under the extensions of those above.
_UNSUPPORTED = {
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG XR": rb"II\xbc[\0\1]",
    "JPEG XS": rb"\xff\x10\xff\x50|\0\0\0\x0cJXS ",
    "SVG": rb"(?:\xef\xbb\xbf)?\s*(?:<[?!](?!(?i:doctype html))[^>]*>\s*)*<svg",
    "Photoshop's format": rb"8BPS\0[\1\2]",
    "GIMP's format": rb"gimp xcf ",
    "OpenEXR": rb"v/1\x01",
    "Radiance HDR": rb"#\?(?:RADIANCE|RGBE)",
    "PAM": rb"P7\s",
    "PFM": rb"P[fF]\s+\d+\s+\d+\s",
    "FITS": rb"SIMPLE  =",
    "ICO": rb"\0\0[\1\2]\0[^\0]\0...\0",
    "ICNS": rb"icns\0",
    "QOI": rb"qoif",
    "DDS": rb"DDS \x7c\0\0\0",
    "PCX": rb"\x0a[\0\2-\5]\x01[\1\2\4\x08]",
    "SGI": rb"\x01\xda[\0\1][\1\2]",
    "Sun raster": rb"\x59\xa6\x6a\x95",
    "TGA": rb".[\0\1][\1-\3\x09-\x0b].{4}[\0\x0f\x10\x18\x20].{8}[\1\x08\x0f\x10\x18\x20]",
    "MNG": rb"[\x8a\x8b][MJ]NG\r\n",
    "OS/2 BMP": rb"BM.{12}\x10\0\0\0",
    "Camera raw": rb"IIR[OS]|IIU\0|FUJIFILMCCD-RAW|....ftypcrx ",
}


def image_format(data: bytes) -> str:
    found = _SIGNATURES.match(data, 0, HEAD_SIZE)
    return found.lastgroup or "" if found else ""


def is_nifti(data: bytes) -> bool:
    head = data[:STREAM_HEAD_SIZE]
    try:
        inflated = zlib.decompressobj(31).decompress(head, 348) if head.startswith(GZIP_MAGIC) else head
    except zlib.error:
        return False
    return bool(_NIFTI.match(inflated))


def video_demuxer(data: bytes) -> str:
    """Empty for any other file. HEIC and AVIF share their container with MP4."""
    found = None if image_format(data) else _VIDEOS.match(data, 0, STREAM_HEAD_SIZE)
    return found.lastgroup or "" if found else ""


def reject_unknown(data: bytes) -> Reject:
    """For a file of none of the formats that `image_format` knows."""
    if not data:
        return Reject(Reason.EMPTY_FILE)
    for name, signature in _UNSUPPORTED.items():
        if re.match(signature, data[:1024], re.DOTALL):
            return Reject(Reason.UNSUPPORTED, f"{name} is not supported; convert it to JPEG or PNG")
    return Reject(Reason.NOT_AN_IMAGE, describe_non_image(data))


def describe_non_image(data: bytes) -> str:
    text = data[:512].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer; run git lfs pull"
    if text.startswith(b"<"):
        kind = "an XML page" if b"<?xml" in text else "an HTML page"
        return f"{kind}, perhaps from a failed download"
    if not data[:4096].strip(b"\0"):
        return "it is filled with zeros"
    for start, kind in (
        (b"%PDF", "a PDF document"),
        (b"PK\3\4", "a ZIP archive"),
        (GZIP_MAGIC, "a gzip file"),
    ):
        if data.startswith(start):
            return kind
    return "plain text" if re.fullmatch(rb"[\s -~]*", text) else "its first bytes match no image format"
