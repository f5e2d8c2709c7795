"""A finding's proof: a script that fails because of the defect, and a patch that mends it."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from pidexd.findings.read.evidence import lone_span
from pidexd.findings.read.status import says_nothing
from pidexd.records.finding import Proof

# A longer one is left out whole, since half a script proves nothing.
_LONGEST = 20_000
_SHELLS = ("", "sh", "bash", "shell", "zsh", "console", "shell-session")
_INTERPRETERS = {
    **dict.fromkeys(("python", "python3", "py"), "python3"),
    **dict.fromkeys(("js", "javascript", "node"), "node"),
}
_FENCED = re.compile(r"\s*`{3,}([^`\n]*)\n(.*?)\n?\s*`{3,}\s*", re.DOTALL)


@dataclass(frozen=True)
class LabelledCode:
    """A block of code under one of a finding's labels."""

    label: str
    text: str
    language: str = ""

    @classmethod
    def unfenced(cls, label: str, value: str) -> "LabelledCode":
        """From a JSON string or a table's cell, which may have marks of its own around it."""
        if fenced := _FENCED.fullmatch(value[: _LONGEST + 100]):
            return cls(label, fenced[2], fenced[1].strip().lower())
        return cls(label, lone_span(value) or value)

    @property
    def is_usable(self) -> bool:
        return bool(self.text.strip()) and len(self.text) <= _LONGEST

    @property
    def is_patch(self) -> bool:
        if self.label == "patch" or self.language in ("diff", "patch"):
            return True
        return self.text.lstrip().startswith(("--- ", "diff --git "))


def read_proof(listings: Sequence[LabelledCode], inline: str) -> Proof | None:
    """`inline` is the text beside the `proof` label, which may be a one-line script."""
    usable = [item for item in listings if item.is_usable]
    scripts = (_script(item) for item in usable if item.label == "proof" and not item.is_patch)
    script = next(filter(None, scripts), None) or lone_span(inline)
    # "None" is an answer, whereas a script may well start with a dot or a bracket.
    if not script or (script[0].isalnum() and says_nothing(script)):
        return None
    return Proof(script=script, patch=read_patch(listings))


def read_patch(listings: Sequence[LabelledCode]) -> str | None:
    """A patch may come in several blocks. One under `fix` serves if there is no other."""
    patches = [item for item in listings if item.is_usable and item.is_patch]
    chosen = [item for item in patches if item.label != "fix"] or patches
    return "".join(_dedented_patch(item.text) + "\n" for item in chosen) or None


def _script(listing: LabelledCode) -> str | None:
    text = textwrap.dedent(listing.text).strip("\n")
    if program := _INTERPRETERS.get(listing.language):
        return f"{program} - <<'END_OF_PROOF'\n{text}\nEND_OF_PROOF"
    if listing.language not in _SHELLS:
        return None
    if text.startswith("$ "):
        # A pasted session: the other lines are what the commands printed.
        return "\n".join(line[2:] for line in text.split("\n") if line.startswith(("$ ", "> ")))
    return text


def _dedented_patch(text: str) -> str:
    """Unlike `textwrap.dedent`, this keeps the one space of an empty context line."""
    lines = text.strip("\n").split("\n")
    margin = min(len(line) - len(line.lstrip(" ")) for line in lines if line.strip())
    return "\n".join(line[margin:] for line in lines)
