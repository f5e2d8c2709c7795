"""Tell whether a change is docs-only: prose that nothing runs or obeys, and the project's version.

Every rule here names what may be skipped. A file that no rule recognises is code.
"""

import posixpath
import re
from collections.abc import Collection

from pidexd.review.project_rules import ProjectRules
from pidexd.source.pin.changes import ChangedFile
from pidexd.source.pin.objects import ABSENT, FILE

_PROSE_ENDINGS = (".md", ".markdown", ".rst", ".adoc", ".asciidoc")
_PICTURE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".pdf")
_DOC_FOLDERS = frozenset({"doc", "docs", "wiki", "documentation", "changelog.d", ".changeset"})
_DOC_NAMES = frozenset(
    {"readme", "changelog", "changes", "history", "news", "release-notes", "release_notes"}
    | {"license", "licence", "copying", "notice", "authors", "contributing", "code_of_conduct"}
)
_BUILD_FILES = ("requirements", "constraints", "cmakelists")
# A path with one of these words, or its plural, holds what a model obeys or a program reads.
_CODE_WORDS = frozenset(
    {"prompt", "instruction", "agent", "subagent", "skill", "persona", "llm", "copilot"}
    | {"claude", "gemini", "codex", "qwen", "template", "fixture", "testdata"}
)
# Outside a folder of docs, these words do too.
_CODE_WORDS_OUTSIDE_DOCS = frozenset(
    {"review", "system", "rule", "command", "convention", "guideline", "workflow", "memory"}
    | {"soul", "identity", "tool", "warp", "crush", "cursor", "cursorrule", "windsurfrule"}
)
# A shebang, a page's script, a doctest, an executable cell, or an agent's front matter.
_RUNS = re.compile(
    r"^@@ -\d+(?:,\d+)? \+1(?:,\d+)? @@.*\n(?:-.*\n)?[ +]#!|<script\b"
    r"|^[ +-]\s*(?:>>> |```+\{(?:code-cell|r|python)\b|\.\. (?:doctest|testcode|raw)::"
    r"|(?:allowed-tools|alwaysApply|applyTo):)",
    re.MULTILINE,
)


def needs_no_review(
    file: ChangedFile, rules: ProjectRules, prefix: str, version_bumps: Collection[str]
) -> bool:
    """A change is docs-only if this holds for each of its files. `prefix` is the project's path."""
    # A program or a link is code, whatever it is called.
    if {file.old_mode, file.new_mode} - {ABSENT, FILE} or file.omitted == "unreadable":
        return False
    if file.path in version_bumps:
        return True
    for path in (file.path, file.old_path):
        if rules.is_guideline(prefix + path) or not _is_prose(path, prefix):
            return False
    return not _RUNS.search(file.patch)


def _is_prose(path: str, prefix: str) -> bool:
    whole = (prefix + path).lower()
    *folders, name = whole.split("/")
    stem, ending = posixpath.splitext(name)
    words = {word.removesuffix("s") for word in re.split(r"[\W_\d]+", whole)}
    # Tools keep their instructions in hidden folders, such as .claude/ and .cursor/.
    hidden = {part for part in (*folders, name) if part.startswith(".")} - {".changeset", ".github"}
    if hidden or words & _CODE_WORDS or name.startswith(_BUILD_FILES):
        return False
    if _DOC_FOLDERS.intersection(folders):
        return ending in (*_PROSE_ENDINGS, *_PICTURE_ENDINGS, ".txt") or name in _DOC_NAMES
    if stem in _DOC_NAMES and ending in (*_PROSE_ENDINGS, ".txt", ""):
        return True
    # Markdown among the source may be read by the program, so only the project's top counts.
    return "/" not in path and ending in _PROSE_ENDINGS and not words & _CODE_WORDS_OUTSIDE_DOCS
