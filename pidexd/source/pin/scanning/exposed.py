"""Keep the user's ignored files out of a subject whose change stops ignoring them."""

import secrets

from pidexd.source.git import Git
from pidexd.source.pin.attributes import files_above
from pidexd.source.pin.objects import Objects, run_script
from pidexd.source.pin.scanning.scan import Scan


async def drop_exposed(scan: Scan, git: Git, objects: Objects, base_tree: str) -> list[str]:
    """Take from the scan, and return, the untracked paths that git would ignore at the base."""
    if not scan.untracked or not objects.repository.git_dir:
        return []
    # The user's git is asked, for the sake of its own exclude files, in a work tree that holds
    # nothing but the base's rules.
    folder = f"{objects.folder}/ignore-{secrets.token_hex(4)}"
    await run_script(objects.workspace, 'mkdir "$1"', folder)
    if rules := await files_above(objects, base_tree, ".gitignore", scan.untracked):
        await objects.write_files(await objects.index_of(rules), folder)
    places = {"GIT_DIR": objects.repository.git_dir, "GIT_WORK_TREE": folder}
    at_base = Git(git.workspace, folder, git.environment | places, git.settings)
    matched = await at_base.ignored(scan.untracked, strict=True)
    exposed = {path.removesuffix("/") for path in matched}
    for path in exposed:
        scan.dirty.pop(path, None)
        scan.nested_edits.pop(path, None)
    scan.submodules = [path for path in scan.submodules if path not in exposed]
    return sorted(exposed)
