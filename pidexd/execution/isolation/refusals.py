"""Say what an isolated lane lacks, and which line of the settings would grant it."""

import fnmatch
import json
import os
import re
from collections.abc import Collection, Iterable, Sequence

from pidexd.config.settings import Settings
from pidexd.core.environment import child_environment
from pidexd.core.hosts import is_allowed, split_address
from pidexd.core.redact import redact
from pidexd.core.text import shorten
from pidexd.records.run import LaneOutcome
from pidexd.runners.base import Home
from pidexd.runners.providers import Needs
from pidexd.source.base import is_within

_KEPT_OF_A_FAILURE = 200


def lines_to_add(needs: Needs, settings: Settings, granted: Iterable[str] = ()) -> str:
    """The settings that would grant what is still missing, or nothing. `granted` lists hosts."""
    network, isolation = settings.network, settings.isolation
    allowed = [split_address(address) for address in (*network.allow, *granted)]
    hosts = [host for host in needs.hosts if not is_allowed(*split_address(host), allowed)]
    names = [
        pattern
        for pattern in needs.variables
        for name in fnmatch.filter(os.environ, pattern)
        if not any(fnmatch.fnmatchcase(name, passed) for passed in isolation.variables)
    ]
    files = [
        path
        for path in needs.files
        if not any(is_within(os.path.expanduser(path), folder) for folder in isolation.read)
    ]
    settings_and_additions = (
        ("network.allow", network.allow, hosts),
        ("isolation.variables", isolation.variables, names),
        ("isolation.read", isolation.read, files),
    )
    return " and ".join(
        f"{key} = {json.dumps(list(dict.fromkeys([*old, *new])))}"
        for key, old, new in settings_and_additions
        if new
    )


def unmet_needs(home: Home, settings: Settings) -> list[tuple[str, str]]:
    """What can be told before a lane starts: each cause, with its remedy."""
    unmet = []
    for needs in home.needs:
        if lines := lines_to_add(needs, settings, home.hosts):
            unmet.append((needs.cause, f"set {lines} in pidexd.toml"))
        elif not any(needs[1:]) and not settings.isolation.read:
            remedy = "list what that reads under isolation.read, or set isolation.lanes = false"
            unmet.append((needs.cause, remedy))
    return unmet


def refused_hosts(denied: Sequence[str], settings: Settings) -> str:
    hosts = tuple(denied[:5])
    lines = lines_to_add(Needs("", hosts), settings)
    return f"the proxy refused {', '.join(hosts)}; to allow that, set {lines} in pidexd.toml"


def explain_failure(
    outcome: LaneOutcome, home: Home, passed: Collection[str], settings: Settings
) -> None:
    """Add to the message what the lane was denied. `passed` names the variables that it got."""
    failure = outcome.message or ""
    causes = [f"it {cause}; {remedy}" for cause, remedy in unmet_needs(home, settings)]
    named = set(re.findall(r"\b[A-Z][A-Z0-9]*_\w+", failure))
    if names := sorted(named.intersection(child_environment()).difference(passed)):
        lines = lines_to_add(Needs("", variables=tuple(names)), settings)
        causes.append(
            f"it did not get {', '.join(names)}; to pass that, set {lines} in pidexd.toml"
        )
    if outcome.fence.denied_hosts:
        causes.append(refused_hosts(outcome.fence.denied_hosts, settings))
    if causes:
        outcome.message = f"{shorten(failure, _KEPT_OF_A_FAILURE)} ({redact('; '.join(causes))})"
