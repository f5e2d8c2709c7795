"""Edit a TOML file that a person wrote, keeping its comments, order and line ends."""

import contextlib
import io
import tomllib
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from pidexd.core.formats.documents import parse_toml, read_document
from pidexd.core.formats.user_files import write_user_text


@contextlib.contextmanager
def editing(path: Path) -> Iterator[tomlkit.TOMLDocument]:
    """A missing file starts empty. Nothing is written if the block raises or changes nothing."""
    with editing_tables(path) as tables:
        document = tomlkit.parse("".join(tables))
        yield document
        tables[:] = [tomlkit.dumps(document)]


@contextlib.contextmanager
def editing_tables(path: Path) -> Iterator[list[str]]:
    """The same as text: first the top-level keys, then each header with all that follows it.

    This is for arrays of tables. tomlkit moves their entries together, away from their comments.
    """
    before = read_document(path) if path.exists() else ""
    # This reader words a syntax error as every other command does.
    parse_toml(before, str(path))
    tables = [""]
    for line in io.StringIO(before):
        if line.lstrip().startswith("["):
            # Inside a string or an array, the text so far does not parse, and this is no header.
            with contextlib.suppress(tomllib.TOMLDecodeError):
                tomllib.loads(tables[-1])
                tables.append("")
        tables[-1] += line
    yield tables
    after = "".join(tables)
    if after != before:
        parse_toml(after, f"{path} was left as it is, since the edit would break it")
        write_user_text(path, after)
