import pytest

from pidexd.core.text import decode, sniff_encoding


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("text", ["# Plan\nStep one\n", "# 😀 Plan 一\nStep one\n"])
def test_text_is_the_same_however_it_was_saved(text, encoding):
    assert decode(f"\ufeff{text}".replace("\n", "\r\n").encode(encoding)) == text
    if encoding != "utf-32-le":
        assert decode(text.encode(encoding)) == text


def test_zeros_on_both_sides_are_no_utf_16():
    assert sniff_encoding(b"\x7fELF\x02\x01\x01" + bytes(57)) == "utf-8"
