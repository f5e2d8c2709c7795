"""Add pidexd to a git hook and take it out again, keeping whatever else the hook does.

A block at the top of the script first runs the script again without the block, and then the
review. So a formatter runs before the review, and the script keeps its name, which hook managers
such as husky depend on.
"""

import os
import re
import shlex
from pathlib import Path

from pidexd.cli.hooks.launcher import launch_command
from pidexd.cli.project.repository import LocalRepository
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError, StorageError
from pidexd.core.formats.user_files import write_user_file
from pidexd.source.work_tree import work_tree

_BLOCK = re.compile(r"^# >>> pidexd\b.*?^# <<< pidexd\n", re.MULTILINE | re.DOTALL)
_SHELL_SCRIPT = re.compile(r"#![^\n]*[/ ](?:ba|da|z|k)?sh(?: [^\r\n]*)?\n")
_NEW_SCRIPT = "#!/bin/sh\n# Made by pidexd. Lines that you add at the end run before its review.\n"
_ONLY_IN = "--only-in"


def install(kind: str, repository: LocalRepository, places: Places) -> list[str]:
    """Returns what to tell the user."""
    path = repository.git_path("hooks") / kind
    if path.parent.exists() and not path.parent.is_dir():
        raise PidexdError(
            f"git runs no hooks here, since core.hooksPath leads to {path.parent}, which is no "
            "folder; `git config --show-origin core.hooksPath` says where it is set"
        )
    report = [f"Installed {path}"]
    script = _read_shell_script(path)
    must_move = script is None and os.path.lexists(path)
    if must_move and _belongs_in_commits(path):
        raise PidexdError(
            f"nothing was changed: pidexd can add itself only to a plain shell script, and moving "
            f"{path} would take it out of the repository. Have it call `pidexd hook run {kind}`"
        )
    if script and "call_lefthook run" in script:
        raise PidexdError(
            f"nothing was changed: lefthook rewrites {path}, which would end the reviews without "
            f"a word. Have lefthook call `pidexd hook run {kind}`, as pidexd's docs/hooks.md shows"
        )
    if script is None:
        script = _NEW_SCRIPT + _call_of_moved_hook(path) * must_move
    elif not _BLOCK.sub("", script).startswith(_NEW_SCRIPT):
        report.append("The hook that was there still runs, before the review.")

    repositories = []
    if _is_shared(path, repository):
        repositories = sorted({*_repositories_in(script), str(repository.common_folder())})
        report.append("Other repositories may use this hook; it reviews only where you install it.")
    elif _is_tracked(path, repository):
        report.append("Git tracks this file. Commit it only if everyone should have the hook.")
    elif _is_in_work_tree(path, repository):
        report.append(_advice_for_untracked(kind, path, repository))
    if must_move:
        report.insert(1, f"The hook that was there is now {_move_aside(path)}, and runs first.")
    try:
        _write(path, _with_block(script, _block(kind, places, repositories)))
    except StorageError:
        if must_move:
            _move_back(path, path)
        raise
    return report


def uninstall(kind: str, repository: LocalRepository, places: Places) -> list[str]:
    hooks = repository.git_path("hooks")
    # `pre-commit install` renames the hook that it finds, and goes on calling it.
    for path in (hooks / kind, hooks / f"{kind}.legacy"):
        script = _read_shell_script(path)
        if script and _BLOCK.search(script):
            break
    else:
        return [f"pidexd is not in {hooks / kind}"]

    others = sorted(set(_repositories_in(script)) - {str(repository.common_folder())})
    if others:
        _write(path, _with_block(script, _block(kind, places, others)))
        return [f"Switched off for this repository. {path} stays for: {', '.join(others)}"]
    script = _BLOCK.sub("", script)
    moved, report = _moved_path(hooks / kind), [f"Removed pidexd from {path}"]
    calls_moved_hook = script == _NEW_SCRIPT + _call_of_moved_hook(hooks / kind)
    if calls_moved_hook and os.path.lexists(moved):
        _move_back(hooks / kind, path)
    elif script == _NEW_SCRIPT:
        path.unlink()
    else:
        write_user_file(path, os.fsencode(script))
        if calls_moved_hook:
            report.append(f"The hook that it replaced is gone from {moved}; git's log may have it.")
    return report


def _block(kind: str, places: Places, repositories: list[str]) -> str:
    only_in = [word for repository in repositories for word in (_ONLY_IN, repository)]
    rest = 'pidexd_inner="$0" "$0" "$@"'
    review = launch_command(kind, places, *only_in)
    if kind == "pre-push":
        # Both need the list of refs. The dot keeps the shell from dropping its last newline.
        steps = [
            "pidexd_refs=$(cat; echo .)",
            f'printf %s "${{pidexd_refs%.}}" | {rest} || exit',
            # Here no refs means no push. Under a hook manager it may mean that they were withheld.
            '[ "$pidexd_refs" != . ] || exit 0',
            f'printf %s "${{pidexd_refs%.}}" | {{ {review}; }}',
        ]
    elif kind == "post-commit":
        steps = [f"{rest} || true", review]
    else:
        steps = [f"{rest} || exit", review]
    lines = [
        f"# >>> pidexd: runs the rest of this file, then a review. `pidexd hook uninstall {kind}`",
        'if [ "${pidexd_inner:-}" != "$0" ]; then',
        *(f"  {step}" for step in [*steps, "exit"]),
        "fi",
        "unset pidexd_inner",
        "# <<< pidexd",
    ]
    return "".join(f"{line}\n" for line in lines)


def _with_block(script: str, block: str) -> str:
    shebang, _, rest = _BLOCK.sub("", script).partition("\n")
    return f"{shebang}\n{block}{rest}"


def _repositories_in(script: str) -> list[str]:
    block = _BLOCK.search(script)
    lexer = shlex.shlex(block[0] if block else "", posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = list(lexer)
    return [words[index + 1] for index, word in enumerate(words) if word == _ONLY_IN]


def _read_shell_script(path: Path) -> str | None:
    """None for what the block cannot be added to: a link, a disabled hook or another language."""
    if path.is_symlink() or not path.is_file():
        return None
    script = os.fsdecode(path.read_bytes())
    is_unfit = path.stat().st_nlink > 1 or not os.access(path, os.X_OK)
    if is_unfit and not _BLOCK.search(script):
        return None
    return script if _SHELL_SCRIPT.match(script) else None


def _write(path: Path, script: str) -> None:
    write_user_file(path, os.fsencode(script), executable=True)


def _belongs_in_commits(path: Path) -> bool:
    """Whether git tracks the file or would add it, in this repository or in one of dotfiles."""
    if not work_tree(str(path.parent)):
        return False
    around = LocalRepository(str(path.parent))
    name = f":(literal){path.relative_to(around.root)}"
    return bool(around.ask("ls-files", "--cached", "--others", "--exclude-standard", "--", name))


def _is_shared(path: Path, repository: LocalRepository) -> bool:
    """Whether core.hooksPath leads out of the repository, as a user's global setting does."""
    common = repository.common_folder()
    return not any(map(path.is_relative_to, (repository.root, common, common.parent)))


def _is_tracked(path: Path, repository: LocalRepository) -> bool:
    if not path.is_relative_to(repository.root):
        return False
    return bool(repository.ask("ls-files", "--", f":(literal){path.relative_to(repository.root)}"))


def _is_in_work_tree(path: Path, repository: LocalRepository) -> bool:
    """Git looks for a relative core.hooksPath in whichever work tree it runs in."""
    configured = repository.ask("config", "--type=path", "core.hooksPath")
    if not configured or os.path.isabs(configured):
        return False
    return path.is_relative_to(repository.root) and not path.is_relative_to(
        repository.common_folder()
    )


def _advice_for_untracked(kind: str, path: Path, repository: LocalRepository) -> str:
    advice = "core.hooksPath is relative, so other worktrees do NOT get this hook"
    if repository.ask("check-ignore", "--quiet", "--", str(path)) is None:
        return f"{advice} until you commit it, or install it there."
    return (
        f"{advice}. Git ignores the file, and a hook manager such as husky may overwrite it: "
        f"it is safer to add `pidexd hook run {kind}` to the manager's own {kind} script."
    )


def _moved_path(path: Path) -> Path:
    return path.parent.with_name(f"{path.parent.name}.{path.name}.before-pidexd") / path.name


def _call_of_moved_hook(path: Path) -> str:
    moved = shlex.quote(os.path.relpath(_moved_path(path), path.parent))
    return f'moved="$(dirname "$0")"/{moved}\n[ ! -x "$moved" ] || exec "$moved" "$@"\n'


def _move_aside(path: Path) -> Path:
    """A hook may go by its own name, its depth or its neighbours, so it keeps all three."""
    moved = _moved_path(path)
    if os.path.lexists(moved):
        raise PidexdError(f"{moved} holds an earlier hook; delete its folder or move the hook back")
    moved.parent.mkdir(exist_ok=True)
    for neighbour in path.parent.iterdir():
        link = moved.with_name(neighbour.name)
        if neighbour != path and neighbour.suffix != ".sample" and not os.path.lexists(link):
            link.symlink_to(os.path.relpath(neighbour, moved.parent))
    return path.rename(moved)


def _move_back(original: Path, path: Path) -> None:
    moved = _moved_path(original)
    moved.rename(path)
    for neighbour in moved.parent.iterdir():
        if neighbour.is_symlink():
            neighbour.unlink()
    if not any(moved.parent.iterdir()):
        moved.parent.rmdir()
