"""A merge loses no report, and a dismissal must cover every one."""

import pytest

from pidexd.findings.assess import Dismissed, Sources, assess
from pidexd.findings.check.texts import Texts
from pidexd.findings.read.reader import read_findings
from pidexd.records.finding import Finding
from tests.findings.test_assess import DB, QUERY, dismissal, entry, one, run

MISSING_ROW = (
    "When the name matches no user, the cursor gives None and indexing that result raises a "
    "TypeError, which the bare handler hides from every caller"
)
MISSING_ROW_AGAIN = (
    "An unknown user makes the cursor return None; the TypeError from indexing it is swallowed by "
    "the handler, so callers never learn that nothing matched"
)
MISSING_NAME = (
    "The web form sends None for an anonymous visitor, and joining it to the statement's text "
    "crashes the request with a server error page before anything is logged"
)


def test_reports_in_other_words_are_joined_and_kept():
    finding = one(entry(title=MISSING_ROW), entry(title=MISSING_ROW_AGAIN, severity="medium"))
    said = [(r.source, r.severity, r.title, r.file, r.line) for r in finding.reports]
    assert said == [
        ("lane0", "high", MISSING_ROW, "app/db.py", 11),
        ("lane1", "medium", MISSING_ROW_AGAIN, "app/db.py", 11),
    ]


@pytest.mark.parametrize(
    "titles",
    [(MISSING_ROW, MISSING_NAME), ("SQL injection in find", "Shell injection in find")],
)
def test_two_defects_of_one_kind_on_one_line_stay_two(titles):
    reviews = [entry(title=title) for title in titles]
    assert len(run(*reviews)) == 2
    findings = run(*reviews, dismissed=dismissal(one(reviews[0])))
    assert {f.title: f.dismissed for f in findings} == {titles[0]: "trusted", titles[1]: None}
    assert one(reviews[1], dismissed=dismissal(one(reviews[0]))).dismissed is None


def test_a_dismissal_must_cover_every_report():
    remark = entry(title="Selects every column", severity="low")
    grave = entry(title="Selects the password column too", severity="critical")
    assert one(remark, grave, dismissed=dismissal(one(remark))).dismissed is None
    of_both = dismissal(one(remark, grave))
    assert all(
        one(*reviews, dismissed=of_both).dismissed for reviews in ([remark, grave], [remark])
    )


def test_a_bare_fingerprint_covers_only_the_reports_that_have_it():
    reviews = (
        entry(title="Selects every column"),
        entry(title="All columns are fetched, wastefully"),
    )
    ids = [Dismissed.by_fingerprint(r.fingerprint, "known", "./") for r in one(*reviews).reports]
    assert one(*reviews, dismissed=ids[:1]).dismissed is None
    assert one(*reviews, dismissed=ids).dismissed == "known"


@pytest.mark.parametrize(("prefix", "silenced"), [("app/", True), ("lib/app/", False)])
def test_a_dismissal_holds_in_a_subfolder_of_its_repository(prefix, silenced):
    claims = read_findings(entry(place="db.py:11"), "lane").findings
    sources = Sources("/w", {"db.py": DB}, "", {}, prefix=prefix)
    [finding] = assess(claims, Texts(sources), dismissed=dismissal(one(entry())))
    assert (finding.dismissed is not None) is silenced


def test_fingerprints_are_those_of_the_first_release():
    reviews = entry(), entry(title="Selects every column"), entry(None, title="It can deadlock")
    assert [one(review).fingerprint for review in reviews] == [
        "51e8469ae950",
        "51e846215305",
        "77bf23a1fc30",
    ]


def test_a_dismissal_of_what_the_first_release_could_not_place_still_holds():
    stored = Finding(severity="high", title="SQL injection", file="app/db.py", evidence=QUERY)
    stored.fingerprint, stored.dismissed = "0123456789ab", "known"
    assert one(entry(), dismissed=[Dismissed(stored)]).dismissed == "known"


def test_a_dismissal_holds_where_the_second_release_took_the_quote_for_a_command():
    review = entry("python3 -m app --name x")
    stored = one(entry(None))
    for dismissed in (dismissal(stored), [Dismissed.by_fingerprint(stored.fingerprint, "ok", "")]):
        assert one(review, dismissed=dismissed).dismissed
