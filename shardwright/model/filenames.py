"""What a file's name says about it."""

IMAGE_EXTENSIONS = frozenset(
    ("jpg", "jpeg", "jpe", "jfif", "mpo", "png", "apng", "bmp", "dib", "gif", "webp", "tif", "tiff", "avif",
     "heic", "heif", "hif", "ppm", "pgm", "pbm", "pnm", "jp2", "j2k", "jxl")
)  # fmt: skip
# Camera raw files are TIFF inside, and would pass for their tiny preview.
CAMERA_EXTENSIONS = frozenset(
    ("3fr", "arw", "cr2", "cr3", "dng", "erf", "nef", "nrw", "orf", "pef", "raf", "rw2", "sr2", "srw", "thm")
)
LITTER = frozenset(("__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found", "__pycache__"))


def is_litter(name: str) -> bool:
    """Whether this file or folder is one that operating systems and tools leave behind."""
    return name.startswith(".") or name.lower() in LITTER


def extension(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return suffix.lower() if stem and "/" not in suffix else ""


def without_extension(name: str) -> str:
    """Only an image's extension goes: the id 1.2.840 has none."""
    stem, _, suffix = name.rpartition(".")
    return stem if stem and suffix.lower() in IMAGE_EXTENSIONS else name
