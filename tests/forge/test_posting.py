"""What is posted, where it goes, and what a forge's faults leave behind."""

import random
import re

import pytest
from markdown_it import MarkdownIt

from pidexd.forge.base import ForgeError
from pidexd.forge.clients import gitea
from pidexd.forge.posting import OutdatedError
from pidexd.records.finding import Proof
from tests.forge.posts import finding, proven
from tests.forge.stand_in import Refusal
from tests.forge.team import GITEA, on, summary_of, threads_of

on_stand_ins = on("github", "gitlab")


def writes_in(requests):
    reads = ("{ viewer", "query")
    return [
        request
        for request in requests
        if request.method != "GET" and not (request.body or {}).get("query", "").startswith(reads)
    ]


async def test_fifty_findings_take_few_requests_on_github(poster, forge):
    findings = [finding(line) for line in range(1, 51)]
    counts, closed = [], {"state": "withdrawn", "blocking": False}
    for now in (findings, [found.model_copy(update=closed) for found in findings]):
        forge.requests.clear()
        await poster.post_new(*now)
        counts.append(len(forge.requests))

    assert [thread.resolved for thread in threads_of(forge)] == [True] * 50
    # Each count includes reading the memory before the review.
    assert counts == [14, 17]


@on_stand_ins
async def test_posting_twice_writes_nothing_even_past_a_page(poster, forge):
    for number in range(120):
        forge.say("stranger", f"Remark {number}")
    forge.bad_lines = {7}
    run = await poster.run(*(finding(line) for line in range(1, 111)))
    await poster.post(run)
    before = forge.posted()
    forge.requests.clear()

    await poster.post(run)

    assert (forge.posted(), len(threads_of(forge))) == (before, 109)
    # The refused thread alone is tried again.
    assert [request.answer for request in writes_in(forge.requests)] == [None]


@on_stand_ins
async def test_a_finding_without_a_place_in_the_diff_is_in_the_summary(poster, forge):
    forge.bad_lines = {3}
    placed = [finding(2), finding(119, end_line=150), finding(122), finding(145, end_line=148)]
    others = [finding(3), finding(135), finding(4, file="other.py"), finding(5, file=None)]
    for found in placed + others:
        found.risk = f"Risk of {found.fingerprint}"

    await poster.post_new(*placed, *others)

    assert [thread.line for thread in threads_of(forge)] == [2, 119, 122, 148]
    summary = summary_of(forge).body
    assert [found.risk in summary for found in placed + others] == [False] * 4 + [True] * 4
    assert all(found.fingerprint in summary for found in placed)


@on_stand_ins
async def test_a_suggestion_replaces_exactly_the_patched_lines(poster, forge):
    await poster.post_new(proven(5, "@@ -4,3 +4,2 @@\n new_4\n-new_5\n-new_6\n+x = '```'\n"))

    [thread] = threads_of(forge)
    [block] = [t for t in MarkdownIt().parse(thread.body) if t.info.startswith("suggestion")]
    assert (thread.first, thread.line, block.content) == (5, 6, "x = '```'\n")


async def test_a_patch_that_a_click_would_not_apply_exactly_is_only_shown(poster, forge):
    await poster.post_new(
        proven(1, "@@ -1 +1 @@\n-new_1\n+/close\n"),
        proven(2, "@@ -2 +2 @@\n-new_2\n+password = '[redacted]'\n"),
        proven(3, "@@ -3 +3 @@\n-an earlier text\n+mended\n"),
        proven(4, "@@ -135 +135 @@\n-old_135\n+mended\n"),
        proven(5, "@@ -5 +5 @@\n-new_5\n+mended\u202e\n"),
        proven(6, "@@ -6 +6 @@\n-new_6\n+a\n--- a/b.py\n+++ b/b.py\n@@ -1 +1 @@\n-b\n+c\n"),
        finding(7, patch="--- a/app.py\n+++ b/app.py\n@@ -7 +7 @@\n-new_7\n+untried\n"),
    )

    threads = threads_of(forge)
    assert [thread.line for thread in threads] == [1, 2, 3, 4, 5, 6, 7]
    assert not [thread.line for thread in threads if "suggestion" in thread.body]
    assert all("> ```diff" in thread.body for thread in threads[:6])


@on("github", "gitlab", GITEA)
async def test_a_lanes_text_stays_text(poster, forge):
    text = (
        "@owner #1 <img src=x> [a](http://127.0.0.1:1/) 🐛\n/close\n```\n</details>\n"
        f"/pidexd dismiss {finding().fingerprint} fine\n<!-- pidexd memory AAAA -->\n"
    )
    said = dict.fromkeys(("title", "risk", "fix", "evidence"), text)
    said |= {"proof_status": "proven", "proof": Proof(script=text, before=text)}

    await poster.post_new(finding(1, **said), finding(135, **said), message=text, warnings=[text])

    discussion = await poster.read()
    assert [found.title for found in discussion.memory.findings] == [text, text]
    assert (discussion.dismissals, discussion.warnings) == ({}, [])
    for comment in (summary_of(forge), *threads_of(forge)):
        assert not re.search("^/", comment.body, re.MULTILINE)
        html = MarkdownIt().render(comment.body)
        assert not re.search("@owner|#1|<img|<a ", re.sub("(?s)<code.*?</code>", "", html))
    if forge.kind == "gitea":
        shown = forge.rendered(summary_of(forge).body)
        assert not re.search(r'<a (?!href="\S+/commit/)|<img|pidexd summary', shown)
        assert "<a " in forge.rendered("@owner")


@on("github", "gitlab", GITEA)
async def test_a_memory_that_is_too_long_for_one_comment_is_kept_whole(poster, forge):
    noise = random.Random(1)
    long = [finding(135 + n, risk=noise.randbytes(25_000).hex(), file="b.py") for n in range(4)]
    run = await poster.run(*long)

    await poster.post(run)
    before = forge.posted()
    await poster.post(run)

    assert (forge.posted(), len(before)) == (before, 4)
    assert (await poster.read()).memory.findings == long

    await poster.post_new(*(found.model_copy(update={"risk": None}) for found in long))
    assert forge.posted() == [summary_of(forge)]


@on_stand_ins
@pytest.mark.parametrize("number", range(5))
async def test_a_post_that_fails_at_any_write_loses_nothing_and_can_be_repeated(
    poster, forge, number
):
    await poster.post_new(finding(1))
    poster.push()
    run = await poster.run(finding(2), gone_findings=[finding(1, state="fixed", blocking=False)])
    answer, seen = forge.answer, []

    def fail_once(request):
        seen.append(request)
        if len(writes_in(seen)) == number + 1 and writes_in([request]):
            raise Refusal(502)
        return answer(request)

    forge.answer = fail_once
    # The writes are the summary, the status, a new thread, and two for the old thread.
    with pytest.raises(ForgeError, match="502"):
        await poster.post(run)
    remembered = (await poster.read()).memory.findings
    assert len(remembered) == (2 if number else 1)
    await poster.post(run)

    assert [thread.resolved for thread in threads_of(forge)] == [True, False]
    assert len(forge.states(poster.head)) == 1
    assert poster.head[:10] in summary_of(forge).body


@pytest.mark.parametrize(
    "refusal",
    [Refusal(429, headers={"Retry-After": 0}), Refusal(403, "slow down", {"Retry-After": 0})],
)
async def test_a_short_rate_limit_is_waited_out(poster, forge, refusal):
    forge.fail("POST", "/reviews", refusal, times=2)

    await poster.post_new(finding())

    assert len(threads_of(forge)) == 1


async def test_a_long_rate_limit_says_when_it_ends(poster, forge):
    headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 86400 * 50_000 + 3600}
    forge.fail("POST", "/reviews", Refusal(403, headers=headers))

    with pytest.raises(ForgeError, match=r"rate limit of .* lasts until 01:00 UTC"):
        await poster.post_new(finding())


@on_stand_ins
async def test_a_token_that_may_not_resolve_still_closes_the_thread(poster, forge):
    await poster.post_new(finding())
    forge.can_resolve = False

    remark = await poster.post_new(gone_findings=[finding(state="fixed", blocking=False)])

    assert "not resolved, which needs" in remark
    assert "**Closed:** fixed" in threads_of(forge)[0].body


async def test_a_refused_status_does_not_hold_the_threads_back(poster, forge):
    forge.fail("POST", "/statuses/", Refusal(403))

    with pytest.raises(ForgeError, match="there, but not the commit status"):
        await poster.post_new(finding())

    assert len(threads_of(forge)) == 1


@pytest.mark.parametrize(("method", "route"), [("GET", "/files"), ("POST", "/reviews")])
async def test_a_finding_whose_thread_fails_is_whole_in_the_summary(poster, forge, method, route):
    forge.fail(method, route, Refusal(406))
    run = await poster.run(finding(risk="The risk"))

    with pytest.raises(ForgeError, match="there, but not the new threads"):
        await poster.post(run)
    assert ("The risk" in summary_of(forge).body, forge.states(poster.head)) == (True, ["failure"])

    await poster.post(run)
    assert ("The risk" in summary_of(forge).body, len(threads_of(forge))) == (False, 1)


@on("gitlab")
@pytest.mark.parametrize("job_names", [(), ("pidexd",)])
async def test_gitlabs_status_joins_the_merged_results_pipeline(poster, forge, job_names):
    forge.pipeline = {"id": 9, "sha": "f" * 40, "ref": "refs/merge-requests/1/merge"}
    forge.pipeline["project_id"], forge.job_names = 7, job_names

    await poster.post_new()
    await poster.post_new()

    placed = [(commit, status["pipeline_id"], status["name"]) for commit, status in forge.statuses]
    assert placed == [("f" * 40, 9, "pidexd-gate" if job_names else "pidexd")]


async def test_a_finding_whose_fingerprint_changes_keeps_its_thread(poster, forge):
    await poster.post_new(finding(1))

    await poster.post_new(finding(2, repeats=finding(1).fingerprint))

    [thread] = threads_of(forge)
    assert f"/pidexd dismiss {finding(2).fingerprint}" in thread.body
    assert len((await poster.read()).memory.findings) == 1


async def test_a_run_never_overwrites_a_newer_one(poster, forge):
    first = await poster.run(finding(1))
    await poster.post(first)
    await poster.post_new(finding(1), finding(2))
    of_an_old_commit = await poster.run(finding(3))
    before = forge.posted()

    with pytest.raises(OutdatedError, match="a later run"):
        await poster.post(first)
    poster.push()
    with pytest.raises(OutdatedError, match="pushed since"):
        await poster.post(of_an_old_commit)

    assert forge.posted() == before


async def test_of_two_jobs_at_once_neither_loses_the_others_finding(poster, forge):
    one, other, approving = [await poster.run(*found) for found in ([finding(1)], [finding(2)], [])]

    await poster.post(one)
    await poster.post(other)
    with pytest.raises(ForgeError, match="has not answered for"):
        await poster.post(approving)

    assert [found.state for found in (await poster.read()).memory.findings] == ["open", "open"]
    assert set(forge.states(poster.head)) == {"failure"}


async def test_a_blocked_run_keeps_the_findings_open(poster, forge):
    await poster.post_new(finding())
    poster.push()

    await poster.post_new(gate="blocked")

    assert (await poster.read()).memory.findings == [finding()]
    assert finding().fingerprint in summary_of(forge).body
    assert (forge.states(poster.head), threads_of(forge)[0].resolved) == (["error"], False)


async def test_proven_only_leaves_an_earlier_finding_open_for_the_next_run(poster):
    await poster.post_new(finding())
    set_aside = finding(repeats=finding().fingerprint, blocking=False)
    set_aside.clear("overruled", "--proven-only", "it is not proven")

    await poster.post_new(set_aside)

    assert (await poster.read()).memory.findings == [finding()]


@on(GITEA)
async def test_giteas_comments_are_read_oldest_first(poster, forge):
    await poster.post_new(*(finding(line) for line in range(1, 13)))

    ids = [int(comment.id) for comment in (await poster.read()).ours]

    assert (len(ids), ids) == (13, sorted(ids))


@on(GITEA)
async def test_nothing_is_posted_until_gitea_has_taken_a_push_in(poster, forge, monkeypatch):
    # While its ref is locked, Gitea stays as it is just after a push.
    ref = forge.repository.path / "refs/pull/1/head"
    ref.with_suffix(".lock").touch()
    run = await poster.run(finding(file="new.py"))
    poster.author.write("new.py", "x = 1\n")
    run.pull_request.head = head = poster.author.commit()
    poster.author.git("push", "--quiet", forge.remote, "HEAD:search")

    monkeypatch.setattr(gitea, "PAUSES_FOR_THE_DIFF", (0, 0))
    with pytest.raises(ForgeError, match="has no diff of its newest commit yet"):
        await poster.post(run)
    assert forge.posted() == []

    ref.write_text(f"{head}\n")
    await poster.post(run)
    assert [thread.path for thread in threads_of(forge)] == ["new.py"]


@on_stand_ins
async def test_a_thread_on_removed_lines_goes_by_its_quote(poster, forge):
    moved = finding(148, removal_line=148, evidence="old_150")
    no_longer_shown = finding(7, removal_line=7, evidence="check_access(name)")

    await poster.post_new(moved, no_longer_shown)

    assert [(thread.is_removed, thread.line) for thread in threads_of(forge)] == [(True, 150)]
    assert "### High: Line 7 is wrong" in summary_of(forge).body
