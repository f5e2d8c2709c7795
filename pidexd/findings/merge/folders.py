"""Give a finding as a review of another folder of its repository sees it.

Paths, proofs and fingerprints all start at the project, so each folder has its own name for a
finding. A folder is given as its path in the repository: "" or "services/billing/".
"""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from pidexd.findings.check.verify import Checked
from pidexd.findings.merge.fingerprints import HALF, fingerprint
from pidexd.findings.merge.tracking import find_in_place, is_outside, path_in
from pidexd.records.finding import Finding, Report
from pidexd.records.reading import Claim


@dataclass(frozen=True)
class Shift:
    """A change of view, from the folder at the start to the one at the end."""

    start: str
    end: str

    def path(self, path: str) -> str:
        return path_in(self.end, path, self.start)

    @property
    def back(self) -> "Shift":
        return Shift(self.end, self.start)

    def concerns(self, finding: Finding) -> bool:
        """Whether the folder at the end holds its file, or one that it was blamed on."""
        blamed = finding.sighting.changed if finding.sighting else []
        paths = list(filter(None, [finding.file, *blamed])) or ["."]
        return not all(is_outside(self.path(path)) for path in paths)

    def findings(self, findings: list[Finding], files: Mapping[str, bytes]) -> list[Finding]:
        """Copies for the folder at the end. `files` are by their paths at the start."""
        return [self.finding(old, self._name(old, files)) for old in findings]

    def _name(self, finding: Finding, files: Mapping[str, bytes]) -> str:
        """The fingerprint that a lane's report of it would get in the folder at the end."""
        if self.end in finding.aliases:
            return finding.aliases[self.end]
        paths = finding.file, finding.file and self.path(finding.file)
        span = lines = None
        if hit := find_in_place(finding, files, paths):
            span, lines = (hit.match.first, hit.match.last), hit.text.lines
        claims = (Claim(**dict(finding) | {"file": path, "fingerprint": ""}) for path in paths)
        at_start, at_end = (fingerprint(Checked(claim, span, lines)) for claim in claims)
        if at_start == finding.fingerprint:
            return at_end
        # Its kind cannot be worked out again, as for the second finding of one kind on a line.
        return at_end[:HALF] + finding.fingerprint[HALF:]

    def finding(self, old: Finding, name: str) -> Finding:
        """A copy under that name, which keeps its former name as an alias."""
        new = old.model_copy(deep=True, update={"fingerprint": name, "repeats": None})
        new.aliases[self.start] = old.fingerprint
        new.aliases.pop(self.end, None)
        items: list[Finding | Report] = [new, *new.reports]
        for item in items:
            item.file = item.file and self.path(item.file)
            if proof := item.proof:
                patch = proof.patch and self._patch(proof.patch)
                update = {"script": self._script(proof.script), "patch": patch}
                item.proof = proof.model_copy(update=update)
        new.patch = new.patch and self._patch(new.patch)
        for report in new.reports:
            if report.fingerprint == old.fingerprint:
                report.fingerprint = name
        if new.sighting:
            new.sighting.changed = [self.path(path) for path in new.sighting.changed]
        return new

    def _script(self, script: str) -> str:
        """Have it go first to the folder for which it was written."""
        lines = script.split("\n")
        first = int(script.startswith("#!"))
        if lines[first : first + 1] == [self.back._way_to_the_start]:
            del lines[first]
        else:
            lines.insert(first, self._way_to_the_start)
        return "\n".join(lines)

    @property
    def _way_to_the_start(self) -> str:
        return f"cd -- {shlex.quote(self.path('.'))} || exit 1"

    def _patch(self, patch: str) -> str:
        lines = patch.split("\n")
        for number, line in enumerate(lines):
            if line.startswith(("--- a/", "+++ b/")):
                lines[number] = line[:6] + self.path(line[6:])
        return "\n".join(lines)
