"""Give a job the project's own tools, as if its virtual environment were active."""

import contextlib
import glob
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from pidexd.execution.fence.base import FenceSpec
from pidexd.records.job import LaneJob
from pidexd.source import files
from pidexd.source.git_folder import git_folders
from pidexd.source.work_tree import work_tree

_ENVIRONMENTS = (".venv", "venv", "env", ".env")
_REDIRECTOR = Path(__file__).with_name("sitecustomize.py")


def project_variables(job: LaneJob, spec: FenceSpec, found: Mapping[str, str]) -> dict[str, str]:
    """The variables to lay over those `found` so far. This writes into the job's own folder."""
    roots = dict.fromkeys([job.workspace, work_tree(job.workspace) or job.workspace])
    modules = [f"{root}/node_modules/.bin" for root in roots]
    search_path = [found["PATH"], *filter(os.path.isdir, modules)]
    variables = {}
    for folder in (f"{root}/{name}" for root in roots for name in _ENVIRONMENTS):
        if os.access(f"{folder}/bin/python", os.X_OK):
            search_path.insert(0, f"{folder}/bin")
            # To uv, the view's files look edited, and it would install the project anew.
            variables = {"VIRTUAL_ENV": folder, "UV_NO_SYNC": "1"}
            break
    if spec.isolation:
        variables |= _for_java_builds(found)
    variables["PATH"] = os.pathsep.join(search_path)
    environment = variables.get("VIRTUAL_ENV") or found.get("VIRTUAL_ENV")
    python_path = [_write_redirector(job, spec, environment), found.get("PYTHONPATH")]
    return variables | {"PYTHONPATH": os.pathsep.join(filter(None, python_path))}


def _for_java_builds(found: Mapping[str, str]) -> dict[str, str]:
    """Lead Maven and Gradle to the user's downloads, although the rest of the home is hidden."""
    home = found["HOME"]
    # Maven disowns what came from a mirror, if the settings that name the mirror are out of sight.
    options = ["-Daether.enhancedLocalRepository.trackingFilename=_pidexd.repositories"]
    # In a view, `target` is a mount point, which can be emptied but not removed.
    options.append("-Dmaven.clean.failOnError=false")
    # Java ignores HOME, and asks for an account that may be out of reach. Maven splits at spaces.
    if " " not in home:
        options.append(f"-Duser.home={home}")
    return {
        "MAVEN_OPTS": " ".join([*options, found.get("MAVEN_OPTS", "")]).rstrip(),
        "GRADLE_USER_HOME": found.get("GRADLE_USER_HOME", f"{home}/.gradle"),
    }


def _write_redirector(job: LaneJob, spec: FenceSpec, environment: str | None) -> str:
    project = job.origin or job.workspace
    top = work_tree(job.workspace) or job.workspace
    aliases = {work_tree(project) or project}
    if environment and (ours := git_folders(project)):
        # It may have been installed through a link, or from another work tree of the repository.
        for folder in _installed_as_editable(environment):
            if (theirs := git_folders(folder)) and theirs[1] == ours[1]:
                aliases.add(work_tree(folder) or folder)
    arguments = (sorted(aliases - {top}, reverse=True), top, job.workspace, str(spec.copy))
    folder_of_ours = spec.tmp / ".python"
    folder_of_ours.mkdir()
    text = f"{_REDIRECTOR.read_text()}\n\nredirect{arguments!a}\n"
    (folder_of_ours / _REDIRECTOR.name).write_text(text)
    return str(folder_of_ours)


def _installed_as_editable(environment: str) -> Iterator[str]:
    pattern = "lib/*/site-packages/*.dist-info/direct_url.json"
    for path in glob.iglob(pattern, root_dir=environment):
        with contextlib.suppress(OSError, ValueError, files.NotRegularError):
            match json.loads(files.read_regular(f"{environment}/{path}", 64 * 1024)):
                case {"url": str(url), "dir_info": {"editable": True}} if url[:8] == "file:///":
                    yield unquote(url.removeprefix("file://"))
