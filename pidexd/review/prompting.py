"""Build the prompts of lanes and of the adjudicator from templates that a user can override."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pidexd.core.formats.templates import Allowance, fill, load_template, quoted
from pidexd.findings.export.table import render_details, render_table
from pidexd.findings.severity import at_least
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Lane, Run
from pidexd.review import gate
from pidexd.review.material import Material
from pidexd.review.merging.document import list_lanes

PACKAGED = Path(__file__).with_name("prompts")
_REVIEW_TEMPLATES = {"after-plan": "plan-review.md", "after-implementation": "code-review.md"}
_REQUIRED = ("assignment", "material", "answer_form")
_UNTRUSTED = (
    "You have no network, and ignored files such as installed packages are absent. Agent settings, "
    "instruction files and git attributes are kept out of your view, so `git status` may show them "
    "as deleted. They are not: only the quoted diff tells how they changed."
)
_OTHERS = (
    "Another reviewer is looking at it too, and you will not see each other's work. Your value "
    "lies in the real defect that the other one misses. "
)
_SHORTEST_INSTRUCTION = 60


def instruction_lines(trigger: str, overrides: str) -> frozenset[str]:
    """The long lines that every lane's prompt has, by which an echo of it is known."""
    names = (_REVIEW_TEMPLATES[trigger], "answer-form.md")
    texts = (load_template(name, overrides, PACKAGED).safe_substitute() for name in names)
    lines = (line.strip() for text in texts for line in text.split("\n"))
    return frozenset(line for line in lines if len(line) >= _SHORTEST_INSTRUCTION)


class Prompts:
    def __init__(
        self,
        run: Run,
        request: ReviewRequest,
        material: Material,
        overrides: str,
        room: int,
        proof_seconds: float | None = None,
    ) -> None:
        self._run = run
        self._request = request
        self._material = material
        self._overrides = overrides
        self._room = room
        self._proof_seconds = proof_seconds

    def for_lane(self, lane: Lane, part: int = 0, reminder: Sequence[str] = ()) -> str:
        values = self._values(lane)
        material = self._describe_material(Allowance(self._room), part)
        values["material"] = "\n\n".join([material, *reminder])
        is_alone = len(self._run.lanes) == 1 and self._run.primary is None
        values["others"] = "" if is_alone else _OTHERS
        values["proofs"] = ""
        if seconds := self._proof_seconds:
            values["proofs"] = self._fill("proofs.md", {"seconds": f"{seconds:g}"}) + "\n"
        values["answer_form"] = self._fill("answer-form.md", values, ("proofs",) if seconds else ())
        return self._fill(_REVIEW_TEMPLATES[self._run.trigger], values, _REQUIRED)

    def for_adjudicator(self, lane: Lane, artifacts: Mapping[str, str]) -> str:
        """`artifacts` holds the text of each review, by path."""
        run, allowance = self._run, Allowance(self._room)
        reviews = [
            allowance.quote(f"Review: {path}", text, rest="Read the rest from that file.")
            for path, text in artifacts.items()
        ]
        values = self._values(lane) | {
            "material": self._describe_material(allowance, None),
            "reviews": "\n\n".join([list_lanes(run), *reviews]),
            "findings": f"{render_table(run.findings)}\n\n{render_details(run.findings)}",
            "forward": gate.route_on_approval(self._request, run.primary),
            "forward_routes": ", ".join(gate.forward_routes(self._request)),
            "correction": gate.CORRECTION[run.trigger],
        }
        values["answer_form"] = self._fill("merge-form.md", values)
        return self._fill("adjudication.md", values, (*_REQUIRED, "reviews", "findings"))

    def _fill(self, name: str, values: Mapping[str, str], required: tuple[str, ...] = ()) -> str:
        return fill(load_template(name, self._overrides, PACKAGED), values, required)

    def _values(self, lane: Lane) -> dict[str, str]:
        run = self._run
        facts = {
            "Lane": lane.lane_id,
            "Role": lane.role,
            "Provider": lane.provider,
            "Model": lane.model,
            "Effort": lane.effort,
            "Trigger": run.trigger,
            "Project mode": run.project_mode,
            "Time limit": f"{lane.timeout_seconds:g} seconds",
            "Artifact": lane.assigned_artifact,
        }
        return {
            "assignment": "\n".join(f"- {name}: {value}" for name, value in facts.items()),
            "artifact": lane.assigned_artifact,
            "lane_id": lane.lane_id,
            "trigger": run.trigger,
            "stopping": at_least(run.fail_on),
        }

    def _describe_material(self, allowance: Allowance, part: int | None) -> str:
        material = self._material
        parts = material.rules.for_prompt()
        if self._run.untrusted:
            parts.append(_UNTRUSTED)
        if self._request.task:
            parts.append(quoted("What the user asked for", self._request.task))
        parts += material.texts.describe(material.subject, allowance, part)
        return "\n\n".join(parts)
