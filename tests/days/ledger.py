"""An account of who said what of each defect, kept apart from pidexd's own.

It knows only the code, what the lanes printed, and the rules of docs/findings.md. Code is a
mapping from each path to its lines.
"""

from collections import defaultdict
from dataclasses import dataclass


def function(number, sign):
    """One line of code. With the sign "-", it is a defect."""
    return f"f{number}() {{ echo $(({number} {sign} $1)); }}"


def title(number):
    return f"f{number}() subtracts its argument"


@dataclass(frozen=True)
class Said:
    """What one lane printed in one run."""

    mood: str
    saw: frozenset
    reported: frozenset

    @classmethod
    def read(cls, transcript):
        printed = defaultdict(list)
        for line in transcript.splitlines():
            word, _, rest = line.partition(" ")
            printed[word].append(rest)
        mood = printed["MOOD"][0] if printed["MOOD"] else "fails"
        return cls(mood, frozenset(printed["SAW"]), frozenset(map(int, printed["REPORTED"])))

    @property
    def has_reviewed(self):
        return self.mood not in ("fails", "crashes")


@dataclass
class Defect:
    number: int
    path: str
    # The code on which it was last reported.
    code: dict
    # The lanes that reported it, and have neither taken it back nor passed over it since.
    reporters: set
    is_proven: bool
    # The run since which it has been open.
    since: str


class Ledger:
    def __init__(self):
        self.open = defaultdict(dict)
        self.dismissed = set()

    def enter(self, run, code, lanes):
        """Check that a new run accounts for every open defect, and note what it reported."""
        known = self.open[run["subject"]["branch"]]
        reported = {number for said in lanes.values() for number in said.reported}
        for number, defect in list(known.items()):
            if number in reported or number in self.dismissed:
                continue
            where, finding = listing(run, number)
            assert finding, f"{title(number)}: it was open, and is not listed"
            grounds = _grounds(defect, code, lanes)
            if where == "unseen_findings":
                assert "fixed" in grounds, f"{title(number)}: it is in the subject, yet unseen"
            elif finding["state"] != "open":
                assert finding["state"] in grounds, f"{title(number)}: nobody cleared it"
                del known[number]
        self.note_reports(run, code, lanes)

    def note_reports(self, run, code, lanes):
        known = self.open[run["subject"]["branch"]]
        for name, said in lanes.items():
            for number in said.reported:
                where, finding = listing(run, number)
                assert where == "findings", f"{title(number)}: {name}'s report was lost"
                is_cleared = finding["state"] != "open"
                assert is_cleared == (number in self.dismissed), f"{title(number)}: wrong state"
                reporters = known[number].reporters if number in known else set()
                is_proven = finding["proof_status"] == "proven"
                since = known[number].since if number in known else run["run_id"]
                path = finding["file"]
                known[number] = Defect(number, path, code, reporters | {name}, is_proven, since)

    def check_pass(self, run, code, lanes, added, later):
        """A pass needs a lane that saw each added line, and no open defect in their files.

        `later` are the runs that came after the pass, such as that of the post-commit hook.
        """
        seen = {line for said in lanes.values() if said.has_reviewed for line in said.saw}
        unseen = [line for lines in added.values() for line in lines if line not in seen]
        assert not unseen, "it passed code that no lane saw"
        for number, defect in self.open[run["subject"]["branch"]].items():
            if defect.since in later:
                continue
            is_there = function(number, "-") in code.get(defect.path, ())
            if is_there and defect.path in added and number not in self.dismissed:
                assert _grounds(defect, code, lanes), f"it passed over {title(number)}"


def listing(run, number):
    """The list in which the run has a defect, and its finding."""
    for where in ("findings", "unseen_findings", "gone_findings"):
        for finding in run[where]:
            if any(report["title"] == title(number) for report in finding["reports"]):
                return where, finding
    return None, None


def _grounds(defect, code, lanes):
    """The states that somebody's statement could give a defect that no lane has repeated."""
    lines = code.get(defect.path, [])
    is_gone = function(defect.number, "-") not in lines
    if defect.is_proven:
        return {"fixed"} if is_gone or function(defect.number, "+") in lines else set()
    moods = {name: said.mood for name, said in lanes.items() if said.has_reviewed}
    grounds = set()
    if is_gone or ("fixed" in moods.values() and code != defect.code):
        grounds.add("fixed")
    if "open" in moods.values():
        defect.code = code
        return grounds if is_gone else set()
    is_edited = lines != defect.code[defect.path]
    defect.reporters -= {name for name, mood in moods.items() if is_edited or mood == "withdrawn"}
    if not defect.reporters:
        grounds |= {"fixed", "withdrawn"}
    return grounds
