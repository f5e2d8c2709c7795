"""The `pidexd` command. It imports only the module of the subcommand that was asked for."""

import io
import os
import sys

from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.startup import imports_without_gc


def main(argv: list[str] | None = None) -> int:
    with imports_without_gc():
        from pidexd.cli.output import notify
        from pidexd.cli.parser import run_command

    words = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        # A character that the locale lacks must not cost the gate's exit status.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = run_command(words)
        sys.stdout.flush()
        return code
    except PidexdError as error:
        from pidexd.core.redact import redact
        from pidexd.core.text import printable

        notify(printable(redact(error.message)))
        return 2 if isinstance(error, UsageError) and error.code == UsageError.code else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. Python's flush at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        notify(str(error))
        return 1
