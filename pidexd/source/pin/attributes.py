"""Read git attributes from a tree, so that the change under review cannot set its own."""

import posixpath
from collections.abc import Collection, Sequence

from pidexd.source.git import Git, split_names
from pidexd.source.pin.objects import FILE, Objects, TreeEntry, null_separated

ATTRIBUTES_FILE = ".gitattributes"
_NO_DRIVER = ("unspecified", "unset", "set")
_ASKED = ("filter", "diff", "linguist-generated")


class Attributes:
    def __init__(self, values: dict[tuple[str, str], str]) -> None:
        self._values = values

    def filter(self, path: str) -> str | None:
        driver = self._values.get((path, "filter"), "unspecified")
        return None if driver in _NO_DRIVER else driver

    def is_binary(self, path: str) -> bool:
        return self._values.get((path, "diff")) == "unset"

    def is_generated(self, path: str) -> bool:
        return self._values.get((path, "linguist-generated")) in ("set", "true")


async def files_above(
    objects: Objects, tree: str, name: str, paths: Collection[str]
) -> dict[str, TreeEntry]:
    """The tree's files of this name in every folder that holds one of the paths."""
    folders = {""} if paths else set()
    for path in paths:
        while (path := posixpath.dirname(path)) not in folders:
            folders.add(path)
    found = await objects.look_up({f"{tree}:{posixpath.join(folder, name)}" for folder in folders})
    return {
        n.partition(":")[2]: TreeEntry(FILE, f.id) for n, f in found.items() if f.type == "blob"
    }


async def tree_attributes(objects: Objects, tree: str, paths: Collection[str]) -> Attributes:
    files = await files_above(objects, tree, ATTRIBUTES_FILE, paths)
    if not files:
        return Attributes({})
    # The pin's repository switches filters off for every path, so another one must be asked.
    plain = Objects(objects.workspace, f"{objects.folder}/plain", objects.repository)
    await plain.create(attributes="")
    git = objects.git(
        GIT_DIR=plain.folder,
        GIT_OBJECT_DIRECTORY=f"{objects.folder}/objects",
        GIT_INDEX_FILE=await objects.index_of(files),
    )
    return await _ask(git, list(paths), "--cached")


async def live_attributes(git: Git, paths: Sequence[str]) -> Attributes:
    """As the user's git sees them now, with the attribute files outside the repository."""
    return await _ask(git, paths) if paths else Attributes({})


async def _ask(git: Git, paths: Sequence[str], *options: str) -> Attributes:
    stdin = null_separated(paths)
    done = await git.run("check-attr", "-z", "--stdin", *options, *_ASKED, stdin=stdin)
    fields = split_names(done.stdout)
    rows = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
    return Attributes({(path, name): value for path, name, value in rows if value != "unspecified"})
