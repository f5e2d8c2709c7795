"""The formats in which a run can be reported, besides the terminal's."""

from typing import Literal, get_args

Format = Literal["markdown", "github", "gitlab", "rdjson", "sarif", "agent"]

FORMATS: tuple[Format, ...] = get_args(Format)
