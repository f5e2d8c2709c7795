"""Pin the plan or the evidence that a request names. No process is started for it."""

import hashlib
import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

MAX_INPUT_BYTES = 8 * 1024 * 1024


@dataclass(frozen=True)
class Input:
    # As the request gave it, or below a folder that it gave.
    name: str
    # Absolute, with links resolved.
    path: str
    id: str
    # Only the first MAX_INPUT_BYTES were kept.
    is_cut: bool = False


def describe_inputs(contents: Mapping[str, bytes], root: str, *, on_host: bool) -> list[Input]:
    resolve = os.path.realpath if on_host else posixpath.normpath
    return [
        Input(name, resolve(posixpath.join(root, name)), _id("blob", data), _is_cut(data))
        for name, data in contents.items()
    ]


def keep_inputs(folder: Path, inputs: Sequence[Input], contents: Mapping[str, bytes]) -> None:
    for item in inputs:
        copy_of(folder, item).write_bytes(contents[item.name])


def copy_of(folder: Path, item: Input) -> Path:
    return folder / f"input-{item.id}"


def inputs_tree(inputs: Sequence[Input], root: str) -> str:
    """The id that git gives a tree of the inputs, each named by its percent-encoded path."""
    ids = {quote(os.fsencode(posixpath.relpath(i.path, root)), safe=""): i.id for i in inputs}
    rows = (f"100644 {name}\0".encode() + bytes.fromhex(ids[name]) for name in sorted(ids))
    return _id("tree", b"".join(rows))


def _is_cut(data: bytes) -> bool:
    return len(data) >= MAX_INPUT_BYTES


def _id(kind: str, data: bytes) -> str:
    return hashlib.sha1(f"{kind} {len(data)}\0".encode() + data, usedforsecurity=False).hexdigest()
