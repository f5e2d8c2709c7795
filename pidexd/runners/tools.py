"""Read a list of allowed tools. Plans are written for many agents, each with names of its own."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# Pi's names serve as the common ones.
FILE_AND_SHELL_TOOLS = ("read", "grep", "find", "ls", "bash", "edit", "write")
_MEANINGS = {
    ("read",): "read readfile view cat notebookread",
    ("grep",): "grep rg ripgrep",
    ("find",): "find glob",
    ("grep", "find"): "search",
    ("ls",): "ls list listdir listdirectory listfiles",
    ("bash",): "bash sh shell exec execute execcommand run runcommand runshellcommand terminal",
    ("edit",): "edit editfile multiedit notebookedit patch applypatch",
    ("write",): "write writefile createfile",
    FILE_AND_SHELL_TOOLS: "*",
}
_BY_ALIAS = {alias: tools for tools, aliases in _MEANINGS.items() for alias in aliases.split()}


class ToolList(NamedTuple):
    known: tuple[str, ...]
    # As they were written.
    others: tuple[str, ...]


def read_tools(names: Sequence[str]) -> ToolList:
    meant: set[str] = set()
    others = []
    for name in filter(None, map(str.strip, names)):
        if tools := _BY_ALIAS.get(re.sub(r"(?<=\w)[ _-](?=\w)", "", name.lower())):
            meant.update(tools)
        else:
            others.append(name)
    known = tuple(tool for tool in FILE_AND_SHELL_TOOLS if tool in meant)
    return ToolList(known, tuple(dict.fromkeys(others)))
