"""One JSON object a line, redacted here and nowhere else, to stderr and to the log file."""

import contextlib
import json
import logging
import os
import select
import sys
from collections.abc import MutableMapping
from typing import Any

import structlog
from structlog.typing import EventDict, WrappedLogger

from pidexd.core.clock import timestamp
from pidexd.core.formats.log_lines import readable
from pidexd.core.redact import redact_all

_ROTATE_BYTES = 10 * 1024 * 1024
_STDERR_WAIT_MS = 200


class _Sink:
    def __init__(self, path: str, to_stderr: bool) -> None:
        self._path = path
        self._to_stderr = to_stderr
        self._is_terminal = to_stderr and sys.stderr.isatty()
        self._is_stalled = False

    def write(self, **event: Any) -> None:
        line = json.dumps(event) + "\n"
        # Neither a closed terminal nor a full disk may stop the work.
        with contextlib.suppress(OSError, ValueError):
            if self._to_stderr:
                self._write_stderr(readable(event) + "\n" if self._is_terminal else line)
        # The file is opened each time, since one-off commands write and rotate it too.
        with contextlib.suppress(OSError):
            file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                os.write(file, line.encode())
                is_full = os.lseek(file, 0, os.SEEK_CUR) > _ROTATE_BYTES
                # If another process has just rotated it, doing so again would lose the old lines.
                if is_full and os.path.samestat(os.fstat(file), os.stat(self._path)):
                    os.replace(self._path, f"{self._path}.1")
            finally:
                os.close(file)

    def _write_stderr(self, text: str) -> None:
        """A reader that has stopped reading loses lines, which the log file still gets."""
        data, ready = text.encode("utf-8", "replace"), select.poll()
        ready.register(sys.stderr, select.POLLOUT)
        while data:
            self._is_stalled = not ready.poll(0 if self._is_stalled else _STDERR_WAIT_MS)
            if self._is_stalled:
                return
            # A pipe that is ready takes this much without waiting.
            data = data[os.write(sys.stderr.fileno(), data[: select.PIPE_BUF]) :]

    debug = info = warning = error = critical = exception = write


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().log(
            logging.ERROR if record.levelno >= logging.ERROR else logging.WARNING,
            "library",
            logger=record.name,
            message=record.getMessage(),
            exc_info=record.exc_info,
        )


def _redact(logger: WrappedLogger, method: str, event: EventDict) -> MutableMapping[str, Any]:
    # Whatever is not JSON becomes text first, at any depth, so that the redactor sees it.
    return {"timestamp": timestamp(), **redact_all(json.loads(json.dumps(event, default=str)))}


def configure_logging(path: str, level: str, *, to_stderr: bool) -> None:
    sink = _Sink(path, to_stderr)
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.format_exc_info,
            _redact,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: sink,
    )
    logging.basicConfig(handlers=[_FromLibraries()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
