"""Build the prompts of lanes and of the adjudicator from templates that a user can override."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pidexd.core.formats.templates import Allowance, fill, load_template, quoted
from pidexd.findings.export.table import render_details, render_table
from pidexd.findings.severity import at_least
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Lane, Run
from pidexd.review.material import Material
from pidexd.review.merging.document import list_lanes
from pidexd.review.pipeline import Terms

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
_ROOM_IN_A_FOLLOW_UP = 16 * 1024


def instruction_lines(trigger: str, overrides: str) -> list[str]:
    """The long lines that every lane's prompt has, by which an echo of it is known."""
    names = (_REVIEW_TEMPLATES[trigger], "follow-up.md", "answer-form.md")
    texts = (load_template(name, overrides, PACKAGED).safe_substitute() for name in names)
    lines = (line.strip() for text in texts for line in text.split("\n"))
    return [line for line in lines if len(line) >= _SHORTEST_INSTRUCTION]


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
        values["answer_form"] = self._answer_form(values)
        return self._fill(_REVIEW_TEMPLATES[self._run.trigger], values, _REQUIRED)

    def for_follow_up(self, lane: Lane, first_answer: str, doubts: str) -> str:
        """A short prompt: the lane's own answer, what is in doubt, and the start of the change."""
        allowance = Allowance(min(self._room, _ROOM_IN_A_FOLLOW_UP))
        values = self._values(lane) | {
            "doubts": quoted("What the program found", doubts),
            "first_answer": quoted("As you wrote it", first_answer),
            "material": self._describe_material(allowance, None),
        }
        values["answer_form"] = self._answer_form(values)
        return self._fill("follow-up.md", values, (*_REQUIRED, "doubts", "first_answer"))

    def for_fixer(self, lane: Lane, findings: str, progress: str) -> str:
        """`progress` says what has been edited so far, and why that was not enough."""
        values = self._values(lane) | {
            "material": self._describe_material(Allowance(self._room), None),
            "findings": findings,
            "progress": progress,
            "test_command": self._material.rules.file.test_command or "none is set",
        }
        return self._fill("fix.md", values, ("assignment", "material", "findings", "progress"))

    def _answer_form(self, values: Mapping[str, str]) -> str:
        if not self._proof_seconds:
            return self._fill("answer-form.md", {**values, "proofs": ""})
        proofs = self._fill("proofs.md", {"seconds": f"{self._proof_seconds:g}"}) + "\n"
        return self._fill("answer-form.md", {**values, "proofs": proofs}, ("proofs",))

    def for_adjudicator(self, lane: Lane, artifacts: Mapping[str, str], terms: Terms) -> str:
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
            "forward": terms.on_approval,
            "forward_routes": ", ".join(terms.forward),
            "correction": terms.correction,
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
