"""Jobs that each review a part of one pull request, and share its status."""

import pytest

from pidexd.records.subject import Subject
from tests.forge.team import BUGGY_CART, GITEA, on, summary_of

FILES = ["api.py", "cart.py", "web.py"]
FAILS = "echo '401 Unauthorized' >&2; exit 1"


def part(*reviewed, base="base"):
    outside = [index for index, path in enumerate(FILES) if path not in reviewed]
    return Subject(kind="diff", base=base, files=FILES, file_count=3, outside_part=outside)


def is_green(forge, head):
    return forge.states(head)[-1] == "success"


@pytest.mark.slow
@on("github", "gitlab", GITEA)
def test_the_status_is_green_only_once_every_part_has_passed(team, forge):
    head = team.push({"cart.py": BUGGY_CART, "web/page.py": "x = 1\n"})
    assert team.review(FAILS, flags=("--post", "--exclude", "web"))["exit"] == 4

    for path in ("none", "web"):
        run = team.review(flags=("--post", "--path", path))
        assert (run["exit"], is_green(forge, head)) == (0, False)

    said = "this part passed, but the rest of the change has not: cart.py"
    assert f"## pidexd: Blocked at {head[:10]}\n\n**Why:** {said}" in summary_of(forge).body
    assert said in run["stderr"]

    team.review(flags=("--post", "--exclude", "web"))

    assert is_green(forge, head)
    assert "## pidexd: Passed" in summary_of(forge).body


def test_what_the_project_excludes_needs_no_part(team, forge):
    team.author.write(".pidexd.toml", 'exclude = ["vendor/"]\n')
    team.author.commit()
    team.author.git("push", "--quiet", forge.remote, "HEAD:main")
    head = team.push({"vendor/lib.py": "x = 1\n", "web/page.py": "x = 1\n"})

    team.review(flags=("--post", "--path", "none"))
    team.review(flags=("--post", "--path", "web"))

    assert forge.states(head) == ["error", "success"]


@pytest.mark.parametrize("gate", ["blocked", "needs-correction"])
async def test_a_part_that_is_stopped_loses_its_pass_and_the_others_keep_theirs(
    poster, forge, gate
):
    await poster.post_new(subject=part(*FILES))
    await poster.post_new(subject=part("api.py"), gate=gate)

    remark = await poster.post_new(subject=part("web.py"))

    assert (remark.endswith("has not: api.py"), is_green(forge, poster.head)) == (True, False)
    await poster.post_new(subject=part("api.py"))
    assert is_green(forge, poster.head)


@pytest.mark.parametrize("change", ["head", "base"])
async def test_a_pass_of_another_change_does_not_count(poster, forge, change):
    await poster.post_new(subject=part(*FILES))
    if change == "head":
        poster.author.write("other.py", "x = 1\n")
        poster.push()

    await poster.post_new(subject=part("web.py", base="base" if change == "head" else "other"))

    assert not is_green(forge, poster.head)


async def test_jobs_that_ran_at_once_add_up_and_can_post_twice(poster, forge):
    runs = [await poster.run(subject=part(path)) for path in FILES]

    for run in runs:
        await poster.post(run)
        await poster.post(run)

    assert forge.states(poster.head) == ["error", "error", "success"]


async def test_jobs_that_each_made_the_first_summary_add_up(poster, forge):
    await poster.post_new(subject=part("api.py"))
    unseen = forge.comments.pop()
    await poster.post_new(subject=part("cart.py"))
    forge.comments.append(unseen)

    await poster.post_new(subject=part("web.py"))

    assert is_green(forge, poster.head)


async def test_a_file_beyond_those_that_a_run_lists_needs_a_pass_too(poster, forge):
    subject = part(*FILES).model_copy(update={"file_count": 4, "outside_part": [3]})

    remark = await poster.post_new(subject=subject)

    assert (remark.endswith("has not: 1 file"), is_green(forge, poster.head)) == (True, False)
