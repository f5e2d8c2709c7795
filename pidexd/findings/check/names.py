"""Which of the project's files a cited name may mean."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Mapping

from pidexd.findings.places import relative_path
from pidexd.records.reading import Claim
from pidexd.source.patches import FileChange

_MOST_NAMESAKES = 10


class FileNames:
    def __init__(
        self, root: str, changed: Mapping[str, FileChange], others: Collection[str] = ()
    ) -> None:
        self._root = root
        self._changed = changed
        # A patch that is not applied leaves its files under their old names.
        left = {name for name, change in changed.items() if name != change.path}.difference(others)
        self._new_names = {name: changed[name].path for name in left}
        # Changed files come first, since they are the likelier to be meant.
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in dict.fromkeys([*sorted(changed), *others]):
            self._by_name[_last_part(path)].append(path)

    def meant_by(self, cited: str) -> list[str]:
        """The path itself, then paths that end in it, in the same letter case or another.

        A file that the change renames is given by its new name.
        """
        path = relative_path(cited, self._root)
        if path is None:
            return [cited[1:]] if cited.startswith("/") and cited[1:] in self._changed else []
        paths = [path]
        if path.startswith(("a/", "b/", posixpath.basename(self._root) + "/")):
            paths.append(path.split("/", 1)[1])
        ending = f"/{paths[-1]}".lower()
        named = self._by_name.get(_last_part(path), [])
        paths += [name for name in named if f"/{name}".lower().endswith(ending)][:_MOST_NAMESAKES]
        paths = [self._new_names.get(path, path) for path in paths]
        return [path for path in dict.fromkeys(paths) if relative_path(path, self._root) == path]

    def namesakes(self, cited: str) -> list[str]:
        """Files that a path may mean whose folder is wrong, or that is a module's name."""
        name = _last_part(cited)
        modules = (p for p in self._changed if p.rpartition(".")[0].replace("/", ".") == cited)
        return [*self._by_name.get(name, [])[:_MOST_NAMESAKES], *modules]

    def wanted_by(self, claim: Claim) -> set[str]:
        names = filter(None, (claim.file, *claim.fuller_names, *claim.other_files))
        paths = {path for name in names for path in self.meant_by(name)}
        return paths.union(self.namesakes(claim.file) if claim.file else ())


def _last_part(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2].lower()
