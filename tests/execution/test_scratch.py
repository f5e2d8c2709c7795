"""A scratch folder is found where the usual ones lie on an overlay, as in a container."""

import json
import os

import pytest

from tests.support.installation import APPROVE

_ON_AN_OVERLAY = """
cd "$0" && mkdir lower upper work docker &&
mount -t overlay -o userxattr,lowerdir=lower,upperdir=upper,workdir=work overlay docker &&
mkdir docker/tmp && exec "$@"
"""


@pytest.mark.parametrize("tmp_is_usable", [True, False])
def test_an_untrusted_review_works_with_its_state_on_an_overlay(
    pidexd, project, overlay, tmp_is_usable
):
    docker, outside = pidexd.folder / "docker", pidexd.folder / "tmp"
    outside.mkdir()
    pidexd.set(**{"runners.inline.command": ["sh", "-c", APPROVE]})
    as_root = ["--map-root-user"] if os.getuid() else []
    pidexd.prefix = ["unshare", "-m", *as_root, "sh", "-c", _ON_AN_OVERLAY, str(pidexd.folder)]
    variables = {"PIDEX_STATE_DIR": f"{docker}/state", "TMPDIR": f"{docker}/tmp"}
    if tmp_is_usable:
        variables["TMPDIR"] = str(outside)

    done = pidexd.cli(
        "review", project, "--untrusted", "--lane", "inline/m", "--json", environment=variables
    )

    run = json.loads(done.stdout)
    assert (run["gate"], run["reviewed"], run["fence"]) == ("continue", True, "overlay"), run
    [scratch] = (outside if tmp_is_usable else project.path.parent).glob("pidexd-*")
    assert list(scratch.iterdir()) == []
