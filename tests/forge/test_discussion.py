"""Whose memory is believed, and whose dismissals count."""

import random

import pytest

from pidexd.forge.base import ForgeError
from pidexd.forge.memory import PostedMemory, write_memory
from tests.forge.gitea_server import GiteaRepository
from tests.forge.posts import Poster, finding
from tests.forge.stand_in import Refusal
from tests.forge.team import GITEA, on, summary_of, threads_of

NAME = finding().fingerprint
# Pull requests hold memories in this form, so it must always be read.
FIRST_FORMAT = (
    "eNrtUltuwkAMvAryN1SiVFDlDL1BhaJl10kstt7tPngI5e71hiTw0SPw5/E4k/GsbxAyR6i+IcB+CR0qAxV0sISG2BC3"
    "hbtBxBMGStfCUVvoRMmiwC9iXKwXFBfn4LgdPhwI5f2bvwq2MgHVegnIpr4DztYuIVA8TjWeyCDrmWvoMpVeJd1NICaV"
    "irrzyKKtLaqApj5cp4G5g1rlOOsdrNNHWQeqFDI+/lcXwSxLQubf7BIaeCLZpVmBuNad4nZuRJeDxpKPBBfQu5BG4INz"
    "zUNZVFaSMozEw6mKkRrSKpFjmYuoHRsVrivHtiRnKHoXaaSV1ujvBkO2wy5TVuIq+ECcZGx7+Nwe3nebptl8lFGXuTwp"
    "4xkGm6iKzTF1G/HcYZCdGiW1LCWvm560tTNYG2oxpqklrn4oRjEyNPr93BIJqG6wWxQPpXqdzets/jkbuEDf93+hoIsk"
)


def summary_with(*findings, run="a-run"):
    return write_memory(PostedMemory(runs=[run], findings=findings), "## pidexd")[0]


@on("github", "gitlab", GITEA)
async def test_a_forged_summary_is_neither_believed_nor_edited(poster, forge):
    forged = forge.say("stranger", summary_with(finding(state="fixed"), finding(2)))
    discussion = await poster.read()

    assert discussion.memory.findings == []
    assert "the summary by stranger was not read" in discussion.warnings[0]

    await poster.post_new(finding())
    forge.say("stranger", summary_with())
    discussion = await poster.read()

    assert (discussion.memory.findings, discussion.warnings) == ([finding()], [])
    assert forged in forge.posted()


async def test_another_workflows_comment_that_quotes_a_summary_is_left_alone(poster, forge):
    echo = forge.say(forge.bot, f"The title is:\n{summary_with(finding(2))}").body

    await poster.post_new(finding())

    assert (await poster.read()).memory.findings == [finding()]
    assert forge.posted()[0].body == echo


async def test_the_configured_account_is_believed_too(poster, forge):
    await poster.post_new(finding())
    poster.account, forge.bot = forge.bot.upper(), "owner"

    await poster.post_new(finding(), finding(2))

    assert [comment.author for comment in forge.posted() if not comment.path] == [
        "github-actions[bot]"
    ]
    assert [comment.line for comment in forge.posted() if comment.path] == [1, 2]


async def test_two_first_summaries_become_one(poster, forge):
    forge.say(forge.bot, summary_with(finding(1), run="one"))
    forge.say(forge.bot, summary_with(finding(2), run="other"))

    await poster.post_new(gate="blocked")

    assert summary_of(forge)
    assert (await poster.read()).memory.findings == [finding(2), finding(1)]


async def test_a_summary_that_was_saved_from_a_browser_is_still_read(poster, forge):
    forge.say(forge.bot, summary_with(finding()).replace("\n", "\r\n") + "\r\n\r\nSeen.")

    assert (await poster.read()).memory.findings == [finding()]


async def test_the_first_released_memory_is_read(poster, forge):
    forge.say(forge.bot, f"<!-- pidexd summary -->\n\n<!-- pidexd memory {FIRST_FORMAT} -->")

    memory = (await poster.read()).memory

    assert (memory.runs, memory.head, list(memory.dismissals)) == (["r"], "h", ["7 6b86"])
    assert [(found.fingerprint, found.state) for found in memory.findings] == [(NAME, "open")]


@pytest.mark.parametrize("damage", ["cut", "removed", "a part is deleted"])
async def test_a_damaged_memory_is_no_empty_memory(poster, forge, damage):
    risk = random.Random(1).randbytes(60_000 if "part" in damage else 10).hex()
    await poster.post_new(finding(135, risk=risk))
    summary = forge.find(summary_of(forge).id)
    if damage == "cut":
        summary.body = summary.body[:-44] + " -->"
    elif damage == "removed":
        summary.body = summary.body.rpartition("\n")[0]
    else:
        forge.unsay(forge.comments[0])

    with pytest.raises(ForgeError, match="has lost its memory"):
        await poster.read()


@pytest.mark.parametrize(
    "text",
    [
        f"/pidexd dismiss {NAME} It is meant.",
        f"\r\n /Pidexd  Dismiss `{NAME.upper()}`: It is meant.\r\n\r\nThanks",
        f"/pidexd dismiss\u00a0[{NAME[:6]}] - It is meant.  ",
        f"/pidexd dismiss {NAME}\nIt is meant.",
        f"/pidexd review\n/pidexd dismiss {NAME} It is meant.",
    ],
)
async def test_a_dismissal_is_taken_as_people_type_it(poster, forge, text):
    forge.say(forge.bot, summary_with(finding()))
    forge.say("owner", text)

    assert list((await poster.read()).dismissals.values()) == [finding(dismissed="It is meant.")]


async def test_a_quoted_or_faulty_dismissal_does_not_count(poster, forge):
    forge.say(forge.bot, summary_with(finding()))
    forge.say("owner", f"> /pidexd dismiss {NAME} They wrote this.")
    forge.say("owner", f"You could say:\n```\n/pidexd dismiss {NAME} why\n```")
    forge.say("owner", f"/pidexd dismiss {NAME}\n/pidexd dismiss all of them\n/pidexd dismiss")
    forge.say("stranger", "/pidexd dismiss all of them")

    discussion = await poster.read()

    assert discussion.dismissals == {}
    assert discussion.warnings == [
        f"a dismissal by owner gives no reason: `/pidexd dismiss {NAME}`",
        "a dismissal by owner names no finding: `/pidexd dismiss all`",
        "a dismissal by owner names no finding: `/pidexd dismiss `",
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"Thanks!\r\n/pidexd dismiss {NAME} It is meant.",
        f"`/pidexd dismiss {NAME} It is meant.`",
        f"/pidexd dimiss {NAME} It is meant.",
        f"/pidexd dismiss 0123456789ab {NAME} Both are meant.",
    ],
)
async def test_a_writer_is_told_of_a_dismissal_that_was_not_understood(poster, forge, text):
    forge.say(forge.bot, summary_with(finding()))
    forge.say("stranger", text)
    forge.say("owner", text)

    [warning] = (await poster.read()).warnings

    assert warning.startswith(f"a comment by owner does not dismiss {NAME}: it must start with")


@on("gitlab")
async def test_a_member_who_cannot_push_cannot_dismiss(poster, forge):
    forge.say("guest", f"/pidexd dismiss {NAME} fine")

    assert (await poster.read()).dismissals == {}


@pytest.mark.slow
async def test_in_a_gitea_organisation_a_team_that_only_reads_cannot_dismiss(gitea, tmp_path):
    gitea.call("owner", "POST", "/orgs", {"username": "company"})
    forge = GiteaRepository(gitea, "company")
    poster = Poster(forge, tmp_path)
    forge.say("owner", f"/pidexd dismiss {NAME} by the owner")
    forge.say("stranger", f"/pidexd dismiss {NAME} by a reader")

    assert [found.dismissed for found in (await poster.read()).dismissals.values()] == [
        "by the owner"
    ]

    units = {"repo.code": "read", "repo.pulls": "read"}
    readers = {"name": "readers", "includes_all_repositories": True, "units_map": units}
    team = gitea.call("owner", "POST", "/orgs/company/teams", readers | {"permission": "read"})
    gitea.call("owner", "PUT", f"/teams/{team['id']}/members/stranger")
    assert (await poster.read()).dismissals == {}

    forge.grant("bot", "admin")
    assert len((await poster.read()).dismissals) == 1


async def test_a_dismissal_does_not_count_if_its_author_cannot_be_checked(poster, forge):
    forge.say("owner", f"/pidexd dismiss {NAME} fine")
    forge.fail("GET", "/permission", Refusal(403))

    discussion = await poster.read()

    assert discussion.dismissals == {}
    assert "may not ask who can write" in discussion.warnings[0]


async def test_a_dismissal_stays_with_the_defect_that_it_was_about(poster, forge):
    await poster.post_new(finding())
    forge.say("owner", f"/pidexd dismiss {NAME} fine")

    await poster.post_new(finding(title="Another defect on that line"))

    [dismissed] = (await poster.read()).dismissals.values()
    assert dismissed.title == finding().title


async def test_a_dismissed_finding_that_no_lane_repeats_is_closed(poster, forge):
    await poster.post_new(finding())
    forge.say("owner", f"/pidexd dismiss {NAME} It is meant.")

    await poster.post_new()

    assert "dismissed by a person: It is meant." in summary_of(forge).body
    assert threads_of(forge)[0].resolved


@pytest.mark.parametrize("loss", ["deleted", "written above"])
async def test_a_lost_summary_is_no_way_past_the_findings_in_threads(poster, forge, loss):
    await poster.post_new(finding(), finding(2), finding(3, blocking=False))
    [summary] = [comment for comment in forge.comments if not comment.path]
    if loss == "deleted":
        forge.unsay(summary)
    else:
        summary.body = f"I am on it.\n\n{summary.body}"
    forge.unsay(threads_of(forge)[1])

    with pytest.raises(ForgeError, match=f"went the memory of {NAME}; restore"):
        await poster.read()

    forge.say("owner", f"/pidexd dismiss {NAME} It is meant.")
    assert (await poster.read()).memory.findings == []
