import pytest

from pidexd.core.text import decode

ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "text", ["# Plan\nStep one\n", "# 😀 Plan 一\nStep one\n", "{}", "é\n", "1"]
)
def test_text_is_the_same_however_it_was_saved(text, encoding):
    assert decode(f"\ufeff{text}".replace("\n", "\r\n").encode(encoding)) == text
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_mark_is_enough_whatever_follows_it(encoding):
    assert decode("\ufeff日本語".encode(encoding)) == "日本語"


@pytest.mark.parametrize("stray", [b"\xff", b"\xe9", b"\xc3", b"\x92"])
def test_a_stray_byte_costs_only_itself(stray):
    text = "prüfe → 日本"
    assert decode(stray + b" " + text.encode() + stray) == f"\ufffd {text}\ufffd"


def test_zeros_on_both_sides_are_no_utf_16():
    assert decode(b"\x7fELF\x02\x01\x01" + bytes(57)).startswith("\x7fELF")
