"""Edit a TOML file that a person wrote, keeping its comments, order and line ends."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from pidexd.core.files import write_atomically
from pidexd.core.formats.documents import parse_toml, read_document


@contextlib.contextmanager
def editing(path: Path) -> Iterator[tomlkit.TOMLDocument]:
    """A missing file starts empty. Nothing is written if the block raises or changes nothing."""
    before = read_document(path) if path.exists() else ""
    # This reader words a syntax error as every other command does.
    parse_toml(before, str(path))
    document = tomlkit.parse(before)
    yield document
    after = tomlkit.dumps(document)
    if after != before:
        newline = "\r\n" if before and b"\r" in path.read_bytes() else "\n"
        write_atomically(path, after.replace("\n", newline).encode())
