"""Hooks for MkDocs, which let the site show pages that were written to be read in the repository."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
PUBLISHED = ("README.md", "CHANGELOG.md", "LICENSE", "docs/**/*.*", "examples/*.py")


def on_files(files, config):
    """Lays the site out as the repository is, so that links into and out of docs/ work in both."""
    for file in [each for each in files if each.src_dir == config.docs_dir]:
        files.remove(file)
    for pattern in PUBLISHED:
        for path in sorted(ROOT.glob(pattern)):
            files.append(File(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, config.use_directory_urls))
    return files


def on_page_markdown(markdown, **_):
    """In a table, GitHub needs a backslash before a bar in code. MkDocs would show that backslash."""
    return re.sub(r"^\|.*", lambda row: _with_bare_bars(row[0]), markdown, flags=re.MULTILINE)


def _with_bare_bars(row):
    return re.sub(r"`[^`]*`", lambda code: code[0].replace("\\|", "|"), row)
