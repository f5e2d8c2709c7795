import time


def until(condition, what="the condition", seconds=60):
    """The condition's first true value."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, f"timed out waiting for {what}"
        # Asking often would take the processor from what a long wait is for.
        time.sleep(min(0.01 + waited / 10, 0.1))
    return value


def longer_timeouts():
    """For a lane that must get somewhere before it is timed out, however slow the machine is.

    Try each in turn, and leave the loop once the lane got there.
    """
    yield from (1, 2, 4, 8, 16, 32)
    raise AssertionError("the lane never got there before its timeout")


def whole_lines(path):
    """Of a file that another process may be making, or adding a line to."""
    data = path.read_bytes() if path.exists() else b""
    return [line.decode() for line in data.split(b"\n")[:-1]]
