"""However a file's bytes arrive, its lines come out whole, in order and once."""

import json
import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from pidexd.pidex.events import tail

LONGEST = 400
quick = settings(max_examples=150, derandomize=True, database=None, deadline=None)

# 上 and ਊ hold the byte of a newline in UTF-16.
words = st.text('a }{"\\\n\r\u2028é上ਊ😀', max_size=12)
rows = st.lists(
    st.one_of(words, st.just("x" * 3 * LONGEST)).map(
        lambda word: json.dumps({"event_type": word}, ensure_ascii=False)
    ),
    max_size=8,
)
forms = st.tuples(
    st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["\n", "\r\n", "\r", " \n\n"]),
)
cuts = st.lists(st.floats(0, 1), max_size=8).map(sorted)


def saved(texts, form):
    encoding, mark, ending = form
    return (mark + "".join(text + ending for text in texts)).encode(encoding)


def expected(texts):
    return [text if len(text) < LONGEST else None for text in texts]


class Tailer:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.path = Path(self._folder.name, "events.jsonl")
        self.path.touch()
        self.cursor = tail.Cursor()
        self.lines = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._folder.cleanup()

    def append(self, data):
        with self.path.open("ab") as file:
            file.write(data)

    def read(self):
        """In small batches, and with a cursor that was stored in between."""
        more = True
        while more:
            with mock.patch.object(tail, "_BATCH_BYTES", 1):
                batch = tail.read_batch(str(self.path), self.cursor, LONGEST)
            self.lines = ([] if batch.rewound else self.lines) + batch.lines
            self.cursor, more = tail.Cursor(*json.loads(json.dumps(batch.cursor))), batch.more
        return [line.text for line in self.lines]

    def read_in_pieces(self, data, shares):
        ends = [int(share * len(data)) for share in shares]
        for start, end in zip([0, *ends], [*ends, len(data)], strict=True):
            self.append(data[start:end])
            self.read()
        return self.read()


@quick
@given(rows, forms, cuts)
def test_lines_do_not_depend_on_how_the_bytes_arrive(texts, form, shares):
    with Tailer() as tailer:
        assert tailer.read_in_pieces(saved(texts, form), shares) == expected(texts)
        numbers, step = tail.LineNumbers(str(tailer.path)), max(1, form[2].count("\n"))
        assert [numbers.at(line.start) for line in tailer.lines] == [
            1 + index * step for index in range(len(texts))
        ]


@quick
@given(rows, forms, rows, forms, cuts)
def test_a_rewritten_file_is_read_as_it_now_is(before, old_form, after, form, shares):
    with Tailer() as tailer:
        tailer.read_in_pieces(saved(before, old_form), shares)
        tailer.path.write_bytes(saved(after, form))

        assert tailer.read() == expected(after)


@quick
@given(rows, rows.filter(bool), forms, st.integers(0, 30), cuts)
def test_history_is_skipped_but_not_the_row_that_is_being_written(old, new, form, begun, shares):
    data = saved(old + new, form)
    unfinished = min(begun, len(new[0].encode(form[0])) - 1)
    length = len(saved(old, form)) + unfinished
    with Tailer() as tailer:
        tailer.append(data[:length])
        tailer.cursor = tail.skip_history(str(tailer.path))

        assert tailer.read_in_pieces(data[length:], shares) == expected(new)


@quick
@given(rows.filter(bool), forms, st.data())
def test_reading_can_go_back_to_any_line(texts, form, data):
    index = data.draw(st.integers(0, len(texts) - 1))
    with Tailer() as tailer:
        tailer.read_in_pieces(saved(texts, form), [])
        tailer.cursor = tail.back_to(str(tailer.path), tailer.cursor, tailer.lines[index])
        tailer.lines = []

        assert tailer.read() == expected(texts[index:])
