"""Flags that set a field of the review request. One `add` line is all that a new one needs.

`--fail-on` sets `fail_on`, unless `field=` names another. An absent flag leaves its field out.
"""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from pidexd.cli.parser import PIPELINE_FLAGS

_PREFIX = "request."
_FLAG_OF_FIELD = {"lanes": "lane", "primary_artifact": "primary", "project_mode": "mode"}
_OF_THE_SUBJECT = ("base", "staged", "commit", "range", "plan", "inputs", "index_file")


def add_subject_flags(parser: ArgumentParser) -> None:
    add = _group(parser, "what to review")
    add("--base", "review what has changed since this revision", metavar="REF")
    add("--staged", "review what is staged, and no unstaged edit", action="store_true")
    add("--commit", "review this commit against its first parent", metavar="REV")
    add("--range", "review B against its merge base with A", metavar="A..B")
    add("--pr", "review this pull request, as --untrusted; its address works too", metavar="N")
    add("--post", "publish the result to that pull request", action="store_true")
    add("--path", "review only what matches, as in .gitignore", metavar="GLOB", many=True)
    add("--exclude", "leave out what matches", metavar="GLOB", many=True)
    add("--plan", "review this plan, and no code; - is standard input", metavar="FILE")
    add("--input", "a plan, a patch or other evidence", metavar="FILE", field="inputs", many=True)
    add("--untrusted", "someone else's change: no secrets, no network", action="store_true")


def add_lane_flags(parser: ArgumentParser) -> None:
    add = _group(parser, "who reviews it")
    add(
        "--lane",
        "in place of the configured lanes; repeat it for more",
        metavar="PROVIDER/MODEL",
        field="lanes",
        many=True,
    )
    add(
        "--parts",
        "split a large change into at most N prompts (8; in a pipeline, 1)",
        metavar="N",
        type=int,
    )
    add("--reuse", "answer with a finished run of the same review, if any", action="store_true")
    add("--no-follow-up", "never ask a lane a second time", action="store_true")
    add("--timeout", "stop each lane after this long", metavar="SECONDS", type=float)
    add("--effort", "how hard each lane thinks: low, medium, high, ...", metavar="LEVEL")
    add("--task", "what the user asked for, in their own words", metavar="TEXT")


def add_gate_flags(parser: ArgumentParser) -> None:
    add = _group(parser, "what stops it")
    add(
        "--fail-on",
        "the severity that stops it (default: high)",
        choices=("critical", "high", "medium", "low"),
        type=str.lower,
    )
    add("--proven-only", "only a finding whose proof ran can stop it", action="store_true")
    add("--no-proofs", "neither ask for proofs nor run them", action="store_true")
    add("--require-lanes", "block unless N lanes succeed (default: 1)", metavar="N", type=int)
    add("--allow-partial", "pass although part of it was not reviewed", action="store_true")
    add("--require-fresh", "block if the code changes during the review", action="store_true")
    add("--require-coverage", "block if part of the change cannot be quoted", action="store_true")
    add("--allow-empty", "require no lanes when there is no change", action="store_true")
    add("--allow-docs-only", "require no lanes for a docs-only change", action="store_true")
    add(
        "--by-agent", "ignore dismissals and weaker rules that the change adds", action="store_true"
    )


def add_pipeline_flags(parser: ArgumentParser) -> None:
    add = _group(parser, PIPELINE_FLAGS)
    add("--primary", "a review under agents.output/", metavar="FILE", field="primary_artifact")
    add(
        "--mode",
        "on the host (the default), with a sandbox's evidence, or in a container",
        choices=("host-direct", "hardened-pipeline", "project-pipeline"),
        field="project_mode",
    )
    add("--project-id", "the Project Sandbox, in project-pipeline mode", metavar="ID")
    add("--pipeline-id", "compare findings with this pipeline's last round", metavar="ID")
    add("--plan-key", "the plan that its metric rows and merge belong to", metavar="KEY")
    add("--project-run-id", "the sandbox run that its metric rows belong to", metavar="ID")
    add("--next-phase", "the agent that an approval routes to", metavar="AGENT")


def request_fields(args: Namespace) -> dict[str, Any]:
    fields = {
        name.removeprefix(_PREFIX): value
        for name, value in vars(args).items()
        if name.startswith(_PREFIX) and value is not None
    }
    # Under `git commit -a`, git gives a hook another index, by a path from where the hook starts.
    index_file = os.environ.get("GIT_INDEX_FILE")
    if index_file and fields.get("staged") and not fields.get("project_id"):
        fields["index_file"] = os.path.abspath(index_file)
    return fields


def flags_to_repeat(args: Namespace) -> list[str]:
    """The flags that were given, less those that choose the subject, which a fix changes."""
    words = []
    for field, given in request_fields(args).items():
        if field in _OF_THE_SUBJECT:
            continue
        flag = "--" + _FLAG_OF_FIELD.get(field, field).replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            text = f"{value:g}" if isinstance(value, float) else " ".join(str(value).split("\n"))
            words += [flag] if value is True else [flag, text]
    return words


def _group(parser: ArgumentParser, title: str) -> Callable[..., None]:
    group = parser.add_argument_group(title)

    def add(flag: str, meaning: str, field: str = "", many: bool = False, **options: Any) -> None:
        options.setdefault("action", "append" if many else "store")
        destination = _PREFIX + (field or flag.removeprefix("--").replace("-", "_"))
        group.add_argument(flag, help=meaning, dest=destination, default=None, **options)

    return add
