import json

import pytest

from pidexd.execution.transcript import TranscriptWriter
from pidexd.runners.registry import RUNNERS

KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7standin0123\n"
KEY = f"-----BEGIN PRIVATE KEY-----\n{KEY_LINE * 25}-----END PRIVATE KEY-----\n"


def transcribe(tmp_path, text, *, chunk, limit=4096):
    transcript = TranscriptWriter(str(tmp_path / "log"), limit)
    for start in range(0, len(text), chunk):
        transcript.write("stdout", text[start : start + chunk].encode())
    transcript.close()
    return (tmp_path / "log").read_text()


def test_the_start_and_the_end_are_kept(tmp_path):
    kept = transcribe(tmp_path, "".join(f"line {n}\n" for n in range(5000)), chunk=1000)

    assert kept.startswith("line 0\nline 1\n")
    assert kept.endswith("line 4998\nline 4999\n")
    assert "bytes left out]" in kept
    assert len(kept) <= 4096


@pytest.mark.parametrize("lines_before", [0, 300, 2000])
@pytest.mark.parametrize("chunk", [7, 100_000])
def test_a_private_key_is_redacted_wherever_the_cut_falls(tmp_path, lines_before, chunk):
    kept = transcribe(tmp_path, "a line\n" * lines_before + KEY + "afterwards\n", chunk=chunk)

    assert "standin" not in kept
    assert kept.endswith("afterwards\n")


@pytest.mark.parametrize("chunk", [7, 100_000])
def test_code_that_names_a_key_is_kept_and_code_that_holds_one_is_not(tmp_path, chunk):
    code = 'if text.startswith("-----BEGIN PRIVATE KEY-----"):\n' + "    load(text)\n" * 50
    listed = "".join(f'"{line}",\n' for line in KEY.splitlines())

    kept = transcribe(tmp_path, f"{code}{listed}afterwards\n", chunk=chunk, limit=40_000)

    assert "standin" not in kept
    assert kept.startswith(code) and kept.endswith("afterwards\n")


def test_a_password_of_the_change_is_hidden_where_the_lane_repeats_it(tmp_path):
    transcript = TranscriptWriter(str(tmp_path / "log"), 4096, '+DB_PASSWORD = "s3cr3tpw99"')
    transcript.write("stdout", b"I removed s3cr3tpw99 from the file.\n")
    transcript.close()
    assert (tmp_path / "log").read_text() == "I removed [redacted] from the file.\n"


def test_a_password_that_is_known_late_is_hidden_without_moving_what_was_read(tmp_path):
    before, shown = "é s3cr3tpw99x\n", 'DB_PASSWORD = "s3cr3tpw99x"\n'

    kept = transcribe(tmp_path, before + shown + before, chunk=1)

    assert kept == 'é ***********\nDB_PASSWORD = "[redacted]"\né [redacted]\n'


def test_a_password_in_the_part_that_is_left_out_is_known(tmp_path):
    filler = "a line\n" * 2000
    kept = transcribe(tmp_path, f"{filler}PASSWORD=s3cr3tpw99\n{filler}s3cr3tpw99\n", chunk=100)

    assert "PASSWORD" not in kept and kept.endswith("a line\n[redacted]\n")


def test_a_password_beyond_the_cut_in_a_tools_output_is_known(tmp_path):
    output = "a line\n" * 1000 + "PASSWORD=s3cr3tpw99"
    read = {"type": "user", "message": {"content": [{"type": "tool_result", "content": output}]}}
    said = {"type": "assistant", "message": {"content": [{"type": "text", "text": "s3cr3tpw99"}]}}
    reader = RUNNERS["claude-code"].reader(None)
    transcript = TranscriptWriter(str(tmp_path / "log"), 40_000)

    for event in (read, said):
        shown = reader.feed(f"{json.dumps(event)}\n".encode())
        transcript.write("stdout", shown, reader.secrets_seen)

    kept = (tmp_path / "log").read_text()
    assert "PASSWORD" not in kept and kept.endswith("\n[redacted]\n")
