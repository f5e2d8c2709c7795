"""The `pidexd` command. It imports only the module of the subcommand that was asked for."""

import os
import sys

from pidexd.core.errors import PidexdError, UsageError


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    try:
        code = _run(words)
        sys.stdout.flush()
        return code
    except PidexdError as error:
        from pidexd.core.redact import redact
        from pidexd.core.text import printable

        print(f"pidexd: {printable(redact(error.message))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) and error.code == UsageError.code else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"pidexd: {error}", file=sys.stderr)
        return 1


def _run(words: list[str]) -> int:
    if "eligible" in words:
        from pidexd.cli.commands.eligible import answer_quickly

        code = answer_quickly(words)
        if code is not None:
            return code
    from pidexd.cli.parser import run_command

    return run_command(words)
