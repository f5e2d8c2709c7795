"""A pin's own bare repository.

Git reads none of the user's config there, so no filter, hook or lazy fetch can run.
"""

import os
import re
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from pidexd.source.base import Workspace, WorkspaceError
from pidexd.source.git import Git, path_list, split_names
from pidexd.source.git_process import WITHOUT_CONFIG
from pidexd.source.host import MAX_BYTES_IN_ONE_READ
from pidexd.source.index import LIST_INDEX, index_rows
from pidexd.source.repository import Repository

FILE, PROGRAM, LINK, SUBMODULE, FOLDER, ABSENT = (
    *("100644", "100755", "120000"),
    *("160000", "040000", "000000"),
)
_ENVIRONMENT = {**WITHOUT_CONFIG, "GIT_LITERAL_PATHSPECS": "1"}
_SETTINGS = {
    "core.attributesFile": "/dev/null",
    "core.compression": "1",
    # `Pin.sync` syncs the whole pin, and only if a run is accepted with it.
    "core.fsync": "none",
    "core.logAllRefUpdates": "false",
    "core.safecrlf": "false",
    "core.splitIndex": "false",
    # Unpacking would touch the time of each object that the user's repository has already.
    "fastimport.unpackLimit": "0",
}
# These attributes could make what is stored differ from the file in more than its line ends.
_ATTRIBUTES = "* -filter -ident -working-tree-encoding"
_CREATE = r"""
umask 077 && mkdir -p "$1/objects/pack" "$1/refs" "$1/info" && cd "$1" || exit
echo 'ref: refs/heads/none' > HEAD &&
printf '[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = %s\n' "$2" > config &&
printf '%s\n' "$3" > info/attributes &&
printf '%s\n' node_modules/ .venv/ venv/ > info/exclude || exit
[ ! -f "$4" ] || exec cp -p "$4" index
"""
_FOUND = re.compile(rb"([0-9a-f]{40,64}) (\w+) (\d+)")


class TreeEntry(NamedTuple):
    mode: str
    id: str


class Found(NamedTuple):
    id: str
    type: str
    size: int


class TreeDifference(NamedTuple):
    path: str
    # The same as `path`, unless the file was renamed.
    old_path: str
    old: TreeEntry
    new: TreeEntry


class Objects:
    def __init__(
        self, workspace: Workspace, folder: str, repository: Repository, baseline: str | None = None
    ) -> None:
        """`baseline` is an object folder of pidexd's that holds most of what the pin needs."""
        self.workspace = workspace
        self.folder = folder
        self.repository = repository
        self.baseline = baseline

    @property
    def index_copy(self) -> str:
        return f"{self.folder}/index"

    def git(self, *, borrow: bool = True, **environment: str) -> Git:
        """A command that stores loose objects must not `borrow` from the user's repository.

        It would skip each object that is there already, and touch its time instead.
        """
        folders = [self.baseline] if self.baseline else []
        if borrow and self.repository.common_dir:
            folders.append(f"{self.repository.common_dir}/objects")
        if borrow and self.repository.fetched:
            folders.append(f"{self.repository.fetched}/objects")
        own = {
            "GIT_DIR": self.folder,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": path_list(*folders),
            # Git would otherwise read `index_copy`. That may be half of a split index, and its
            # .gitattributes and .gitmodules could hide parts of a diff.
            "GIT_INDEX_FILE": f"{self.folder}/no-index",
        }
        directory = environment.get("GIT_WORK_TREE", self.folder)
        return Git(self.workspace, directory, {**_ENVIRONMENT, **own, **environment}, _SETTINGS)

    def user_git(self, workspace: Workspace, index_file: str | None) -> Git:
        """Git in the user's repository. The trees that it makes of a sparse index are kept here."""
        git = self.repository.git(workspace, index_file)
        if self.repository.has_sparse_index:
            folders = filter(None, (self.repository.common_dir, self.repository.fetched))
            theirs = path_list(*(f"{folder}/objects" for folder in folders))
            git.environment["GIT_OBJECT_DIRECTORY"] = f"{self.folder}/objects"
            git.environment["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = theirs
        return git

    def new_index(self) -> str:
        return f"{self.folder}/index-{secrets.token_hex(4)}"

    async def create(self, index_file: str = "", *, attributes: str = _ATTRIBUTES) -> None:
        """Also copies the index, with its time, which git compares with the files' times."""
        arguments = (self.folder, self.repository.object_format, attributes, index_file)
        await run_script(self.workspace, _CREATE, *arguments)

    async def copy_in(self, ids: Iterable[str], *, known: str | None, into: str = "") -> None:
        """Pack these trees and blobs, less what the tree `known` holds and a clone lacks."""
        wanted = [name for name in ids if name not in (known, self.repository.empty_tree)]
        if not wanted:
            return
        lines = [*wanted, f"^{known}"] if known else wanted
        await self.git().run(
            *("pack-objects", "--quiet", "--revs", "--missing=allow-any", "--window=0"),
            *(
                "--non-empty",
                "--delta-base-offset",
                f"{into or self.folder + '/objects'}/pack/pack",
            ),
            stdin="".join(f"{line}\n" for line in lines).encode(),
        )

    async def edited_tree(self, tree: str, edits: Mapping[str, TreeEntry | None]) -> str:
        """The tree with these entries set or deleted. Only the folders above them are read."""
        if not edits:
            return tree
        lines = [b"commit refs/heads/pin\ncommitter pidexd <> 0 +0000\ndata 0"]
        if tree != self.repository.empty_tree:
            lines.append(f'M {FOLDER} {tree} ""'.encode())
        # Deletions come first, since a file may take the place of a folder.
        lines += [b"D " + _c_string(path) for path, entry in edits.items() if entry is None]
        lines += [f"M {e.mode} {e.id} ".encode() + _c_string(p) for p, e in edits.items() if e]
        stream = b"\n".join([*lines, b'ls ""', b""])
        done = await self.git().run("fast-import", "--quiet", "--force", stdin=stream)
        words = done.stdout.split()
        return words[2].decode() if words[1] == b"tree" else self.repository.empty_tree

    async def store(self, data: bytes) -> str:
        git = self.git(borrow=False)
        done = await git.run("hash-object", "-w", "--no-filters", "--stdin", stdin=data)
        return done.stdout.decode().strip()

    async def differences(self, old: str, new: str, *options: str) -> list[TreeDifference]:
        if old == new:
            return []
        done = await self.git().run("diff-tree", "-r", "-z", "--raw", old, new, *options)
        return parse_differences(done.stdout)

    async def look_up(self, names: Collection[str], *options: str) -> dict[str, Found]:
        """Those of the names, such as `TREE:path`, that stand for an object that is at hand."""
        # The batch format has one name on a line, and drops a carriage return at its end.
        asked = [name for name in names if not re.search("[\n\0]|\r$", name)]
        if not asked:
            return {}
        stdin = b"".join(name.encode("utf-8", "surrogateescape") + b"\n" for name in asked)
        done = await self.git().run("cat-file", "--batch-check", *options, stdin=stdin)
        lines, found = iter(done.stdout.split(b"\n")), {}
        for name in asked:
            line = next(lines)
            if row := _FOUND.fullmatch(line):
                found[name] = Found(row[1].decode(), row[2].decode(), int(row[3]))
            elif re.fullmatch(rb"(?:symlink|dangling|loop|notdir) \d+", line):
                # A link that cannot be followed is named on further lines.
                left = int(line.split()[1]) + 1
                while left > 0:
                    left -= len(next(lines)) + 1
        return found

    async def read(self, blobs: Collection[Found], limit: int) -> dict[str, bytes]:
        """The first `limit` bytes of each blob, by id, as far as one read's room goes."""
        git, room = self.git(), MAX_BYTES_IN_ONE_READ
        contents, small = {}, []
        for blob in sorted(set(blobs), key=lambda blob: blob.size):
            room -= min(blob.size, limit)
            if room < 0:
                break
            if blob.size <= limit:
                small.append(blob)
            else:
                contents[blob.id] = (await git.run("cat-file", "blob", blob.id, limit=limit)).stdout
        if small:
            stdin = "".join(f"{blob.id}\n" for blob in small).encode()
            data, at = (await git.run("cat-file", "--batch", stdin=stdin)).stdout, 0
            for blob in small:
                at = data.index(b"\n", at) + 1
                contents[blob.id] = data[at : at + blob.size]
                at += blob.size + 1
        return contents

    async def index_of(self, entries: Mapping[str, TreeEntry]) -> str:
        """A new index file with these entries. Git leaves out a path such as `../x` or `.git`."""
        index = self.new_index()
        if entries:
            rows = "".join(f"{e.mode} {e.id}\t{path}\0" for path, e in entries.items())
            git = self.git(GIT_INDEX_FILE=index)
            await git.run("update-index", "-z", "--index-info", stdin=os.fsencode(rows))
        return index

    async def write_files(self, index: str, folder: str) -> list[str]:
        """Write the index's files as they are stored. Returns those whose blob is not at hand."""
        git = self.git(GIT_INDEX_FILE=index, GIT_WORK_TREE=folder)
        done = await git.run("checkout-index", "--all", "--force", accept=(0, 1, 128, 255))
        if not done.exit_code:
            return []
        entries = await index_entries(git)
        found = await self.look_up({entry.id for entry in entries.values()})
        present = {p: e for p, e in entries.items() if e.id in found or e.mode == SUBMODULE}
        if len(present) == len(entries):
            raise WorkspaceError(f"cannot write the subject's files to {folder}: {done.stderr}")
        await self.write_files(await self.index_of(present), folder)
        return [path for path in entries if path not in present]


async def run_script(workspace: Workspace, script: str, *arguments: str) -> bytes:
    """A shell is the one way to work with files that the host and a container both have."""
    # A service's or a hook's PATH may name little more than git.
    argv = ["/bin/sh", "-c", f"PATH=$PATH:{os.defpath}\n{script}", "sh", *arguments]
    done = await workspace.execute(argv, environment={}, stdin=b"", limit=MAX_BYTES_IN_ONE_READ)
    if done.exit_code:
        raise WorkspaceError(f"cannot pin the subject: {done.stderr}")
    return done.stdout


async def index_entries(git: Git) -> dict[str, TreeEntry]:
    listing = await git.run("ls-files", "-z", *LIST_INDEX)
    return {row.path: TreeEntry(row.mode, row.id) for row in index_rows(listing.stdout)}


def null_separated(paths: Sequence[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def parse_differences(listing: bytes) -> list[TreeDifference]:
    """Read the output of a git diff command with `--raw -z`."""
    fields, differences = iter(split_names(listing)), []
    for header in fields:
        old_mode, new_mode, old_id, new_id, status = header[1:].split(" ")
        old_path = next(fields)
        path = next(fields) if status.startswith("R") else old_path
        old, new = TreeEntry(old_mode, old_id), TreeEntry(new_mode, new_id)
        differences.append(TreeDifference(path, old_path, old, new))
    return differences


def _c_string(path: str) -> bytes:
    return b'"%s"' % re.sub(rb'["\\\n]', lambda found: b"\\%03o" % found[0][0], os.fsencode(path))
