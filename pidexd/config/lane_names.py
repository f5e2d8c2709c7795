"""Lanes as users name them: PROVIDER/MODEL, or a provider alone where it needs no model.

The functions raise ValueError, so that they can serve as validators of settings and requests.
"""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from pidexd.core.redact import redact
from pidexd.core.text import first_invisible, one_line
from pidexd.runners.registry import PROGRAMS

# What a lane id says in place of a model that was left out.
DEFAULT_MODEL = "default"


class LaneName(NamedTuple):
    provider: str
    # It is empty for a command runner, or for an agent program's default model.
    model: str

    def __str__(self) -> str:
        return f"{self.provider}/{self.model}" if self.model else self.provider

    @property
    def identity(self) -> tuple[str, str]:
        """`sh` and `sh/default` are one lane, since they share a lane id."""
        return self.provider, self.model or DEFAULT_MODEL


def needs_a_model(provider: str, command_runners: Container[str]) -> bool:
    """The default program matches names loosely, so it would run whichever model came first."""
    return provider not in PROGRAMS and provider not in command_runners


def parse_lane_name(text: str, command_runners: Container[str]) -> LaneName:
    provider, slash, model = (part.strip() for part in text.partition("/"))
    if invisible := first_invisible(text.strip()):
        cause = f"it holds the invisible character {invisible}"
    elif not provider or ":" in provider or (slash and not model):
        cause = "write it like deepseek/deepseek-v4-pro"
    elif not model and needs_a_model(provider, command_runners):
        cause = f"only {', '.join(PROGRAMS)} and the names under [runners] need no model"
    else:
        return LaneName(provider, model)
    raise ValueError(f"{one_line(redact(text), 120)!r} is not PROVIDER/MODEL: {cause}")


def parse_lane_names(texts: Iterable[str], command_runners: Container[str]) -> list[LaneName]:
    """A lane that is named twice runs once."""
    names: dict[tuple[str, str], LaneName] = {}
    for text in texts:
        name = parse_lane_name(text, command_runners)
        names.setdefault(name.identity, name)
    return list(names.values())


def parse_fallbacks(
    table: Mapping[str, str], command_runners: Container[str]
) -> dict[LaneName, LaneName]:
    fallbacks = {
        parse_lane_name(lane, command_runners): parse_lane_name(stand_in, command_runners)
        for lane, stand_in in table.items()
    }
    for start in fallbacks:
        chain = [start]
        while chain[-1] in fallbacks and chain.count(chain[-1]) == 1:
            chain.append(fallbacks[chain[-1]])
        if chain.count(chain[-1]) > 1:
            raise ValueError(f"{' -> '.join(map(str, chain))} is a loop")
    return fallbacks
