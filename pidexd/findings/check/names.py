"""Which of the project's files a cited name may mean."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable

from pidexd.findings.claim import Claim
from pidexd.findings.places import relative_path

_MOST_NAMESAKES = 10


class FileNames:
    def __init__(self, root: str, changed: Collection[str], others: Iterable[str] = ()) -> None:
        self._root = root
        self._changed = changed
        # Changed files come first, since they are the likelier to be meant.
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in dict.fromkeys([*sorted(changed), *others]):
            self._by_name[_last_part(path)].append(path)

    def meant_by(self, cited: str) -> list[str]:
        """The path itself, then paths that end in it, in the same letter case or another."""
        path = relative_path(cited, self._root)
        if path is None:
            return [cited[1:]] if cited.startswith("/") and cited[1:] in self._changed else []
        paths = [path]
        if path.startswith(("a/", "b/", posixpath.basename(self._root) + "/")):
            paths.append(path.split("/", 1)[1])
        ending = f"/{paths[-1]}".lower()
        named = self._by_name.get(_last_part(path), [])
        paths += [name for name in named if f"/{name}".lower().endswith(ending)][:_MOST_NAMESAKES]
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
