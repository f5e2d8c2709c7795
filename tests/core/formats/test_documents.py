import json

import pytest

from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import (
    MAX_DEPTH,
    MAX_FILE_BYTES,
    TooDeepError,
    parse_json,
    read_json,
)


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":[],"b":', "}")])
def test_the_depth_limit_is_exact(opening, closing):
    def nested(depth):
        return f"[[],{opening * (depth - 2)}[]{closing * (depth - 2)}]"

    assert parse_json(nested(MAX_DEPTH), "body") == json.loads(nested(MAX_DEPTH))
    for depth in (MAX_DEPTH + 1, 200_000):
        with pytest.raises(TooDeepError, match="body: JSON is nested more than 64"):
            parse_json(nested(depth), "body")


def test_brackets_side_by_side_or_in_text_are_no_depth():
    value = [{"text": "[{" * 500}] * 500

    assert parse_json(json.dumps(value), "body") == value


@pytest.mark.parametrize("size", [3, MAX_FILE_BYTES])
def test_a_file_within_the_limit_is_read_whole(tmp_path, size):
    (tmp_path / "a.json").write_text("[1]".rjust(size))

    assert read_json(tmp_path / "a.json") == [1]


def test_a_larger_file_is_refused_by_name(tmp_path):
    (tmp_path / "a.json").write_text("[1]".ljust(MAX_FILE_BYTES + 1))

    with pytest.raises(ConfigError, match=r"a\.json: larger than 16 MiB"):
        read_json(tmp_path / "a.json")


@pytest.mark.parametrize("typed", ["10m", "600 s", "after-plan", "'soon'", ""])
def test_a_mistyped_value_is_named_by_its_field(typed):
    with pytest.raises(ConfigError, match="check the value of timeout_seconds"):
        parse_json(f'{{"enabled": true,\n "timeout_seconds": {typed}}}', "file")
