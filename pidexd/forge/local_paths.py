"""Keep the reviewing machine's paths out of what is posted."""

import os
import re
from typing import Any

from pidexd.config.places import Places
from pidexd.records.run import Run

# Later rounds search for these, run them or apply them, so they must stay exact.
_EXACT_FIELDS = ("project", "file", "evidence", "script", "patch")


def without_local_paths(run: Run, places: Places) -> Run:
    """A copy in whose texts the project's, the state's and the home folder have short names."""
    folders = {os.path.expanduser("~"): "~", places.state: "STATE", run.project: "."}
    folders |= {os.path.realpath(folder): name for folder, name in folders.items()}
    # A folder such as /app gives nothing away, and may as well be a route in the project's code.
    names = {folder: name for folder, name in folders.items() if folder.count("/") > 1}
    if not names:
        return run
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = rf"(?<![\w.])(?:{longest_first})(?![\w-])"

    def shortened(value: Any) -> Any:
        if isinstance(value, str):
            return re.sub(pattern, lambda found: names[found[0]], value)
        if isinstance(value, list):
            return [shortened(item) for item in value]
        if isinstance(value, dict):
            return value | {key: shortened(value[key]) for key in value if key not in _EXACT_FIELDS}
        return value

    return Run.model_validate(shortened(run.model_dump()))
