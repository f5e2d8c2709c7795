"""Lanes that print, write or read too much. Every flood here has an end."""

import hashlib
import os
import re
from pathlib import Path

import pytest

from pidexd.source.base import WorkspaceError
from tests.execution.rig import python, under
from tests.support.installation import APPROVE

pytestmark = pytest.mark.slow


def memory_mb(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def test_the_daemon_stays_small_and_keeps_answering(pidexd, project, fence):
    pidexd.lanes(warm=APPROVE)
    pidexd.start().review(project)
    before = memory_mb(pidexd.process.pid, "VmRSS")
    # The flood goes on until the daemon has answered in the midst of it.
    answered = pidexd.folder / "latches/answered"
    scripts = {
        "line": f"""echo holding; head -c 150000000 /dev/zero
            for n in $(seq 500); do [ -e {answered} ] || head -c 10000000 /dev/zero; done
            [ -e {answered} ] || exit 1
            echo; echo last words\n{APPROVE}""",
        "lines": f"yes short | head -c 50000000 >&2\n{APPROVE}",
        "artifact": 'echo x > "$PIDEX_LANE_ARTIFACT"; truncate -s 1G "$PIDEX_LANE_ARTIFACT"',
    }
    named = [pidexd.script(name, text) for name, text in scripts.items()]

    run = pidexd.until_holding(pidexd.submit(project, lanes=named))
    pidexd.ok("GET", "/v1/health")
    pidexd.release("answered")
    run = pidexd.wait(run)

    line, lines, artifact = run["lanes"]
    assert (line["status"], lines["status"]) == ("success", "success")
    assert "is larger than 2,048 KiB" in artifact["message"]
    assert re.search(
        r"\[[\d,]{11,} more bytes on this line]\nlast words", pidexd.transcript(run, line)
    )
    assert "bytes left out]" in pidexd.transcript(run, lines)
    assert len(pidexd.transcript(run, lines)) <= 1024 * 1024
    assert memory_mb(pidexd.process.pid, "VmHWM") - before < 30


async def test_bytes_that_are_not_utf_8(rig):
    garbage = r"printf 'caf\351 \377\376 \033[2J\0 end\n'"

    passed = await rig.run(f'{garbage}; {garbage} > "$PIDEX_LANE_ARTIFACT"', then="")
    assert (passed.status, rig.transcript()) == ("success", "caf� ��  end\n")

    failed = await rig.run(f"{garbage} >&2; exit 1")
    assert failed.message == "caf� �� end"


async def test_a_long_prompt_arrives_whole_and_need_not_be_read(rig):
    prompt = "\n" + "".join(f"línea {number}\n" for number in range(25_000))
    assert len(prompt.encode()) > 300_000

    await rig.run("sha256sum /dev/stdin", prompt=prompt)
    assert rig.transcript().split()[0] == hashlib.sha256(prompt.encode()).hexdigest()

    assert (await rig.run("", prompt=prompt)).status == "success"
    # It talks first, more than a pipe holds, and only then listens.
    await rig.run("yes | head -c 200000; wc -c", prompt=prompt)
    assert rig.transcript().split()[-1] == str(len(prompt.encode()))


@pytest.mark.parametrize(
    ("rig", "fill"),
    [
        ("overlay", 'head -c 3000000 /dev/zero > "$TMPDIR/big"'),
        ("overlay", "head -c 3000000 /dev/zero > big.log"),
        ("overlay", "head -c 3000000 /dev/zero > /dev/shm/big"),
        ("overlay", 'cd "$TMPDIR"; touch $(seq 2000)'),
        ("landlock", 'head -c 3000000 /dev/zero > "$TMPDIR/big"'),
        ("landlock", 'head -c 3000000 /dev/zero > "$PIDEX_LANE_ARTIFACT"'),
        ("manifest", 'head -c 3000000 /dev/zero > "$TMPDIR/big"'),
    ],
    indirect=["rig"],
)
async def test_a_lane_that_fills_its_scratch_space_is_stopped(rig, fill):
    outcome = await rig.run(f"{fill}; sleep 120", max_scratch_bytes=1 << 20)

    assert outcome.message == "the lane filled its 1 MiB of scratch space (limits.scratch_mb)"
    assert (outcome.status, outcome.warning_type) == ("failed", "tooling-error")
    assert (os.listdir(f"{rig.places.private}/scratch"), rig.project.artifacts()) == ([], [])


async def test_scratch_space_is_removed_whatever_was_left_in_it(rig):
    deep = "import os\nfor _ in range(1200): os.mkdir('d'); os.chdir('d')"

    outcome = await rig.run(
        f'(cd "$TMPDIR"; mkdir -p shut/in; ln -s "$HOME" home; chmod 0 shut\n{python(deep)})'
    )

    assert outcome.status == "success"
    assert os.listdir(f"{rig.places.private}/scratch") == []
    assert rig.home.is_dir()


@under("manifest")
async def test_a_scratch_folder_that_someone_made_a_link_is_refused(rig):
    rig.settings["scratch_dir"] = str(rig.folder / "shared")
    await rig.run("")
    [folder] = (rig.folder / "shared").iterdir()
    folder.rmdir()
    folder.symlink_to(rig.home)

    with pytest.raises(WorkspaceError, match="is a link, or another user's"):
        await rig.run("")
