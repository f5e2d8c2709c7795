import codecs
import os

import pytest

from pidexd.core.errors import StorageError
from pidexd.core.formats.user_files import write_user_file, write_user_text
from tests.support.disk import room_for

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_bytes(b"the old text")
    return tmp_path / "file"


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("data", [b"new", b"a much longer new text"])
def test_a_link_stays_one_and_the_mode_is_kept(file, link, data):
    file.chmod(0o640)
    link(file, other := file.with_name("other"))

    write_user_file(other, data)

    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (data, 0o640)
    assert other.samefile(file) and len(os.listdir(file.parent)) == 2


@as_root
def test_root_leaves_old_and_new_files_to_their_user(file):
    os.chown(file.parent, 1234, 1234)
    os.chown(file, 2345, 3456)
    os.utime(file, (0, 0))
    new = file.parent / "folder/new"

    for path in (file, new):
        write_user_file(path, b"new")

    owners = [(path.stat().st_uid, path.stat().st_gid) for path in (file, new.parent, new)]
    assert owners == [(2345, 3456), (1234, 1234), (1234, 1234)]
    assert file.stat().st_mtime > 0


def test_a_read_only_file_and_a_pipe_are_refused(file):
    file.chmod(0o444)
    os.mkfifo(pipe := file.with_name("pipe"))

    for path, reason in ((file, "read-only"), (pipe, "not a regular file")):
        with pytest.raises(StorageError, match=reason):
            write_user_file(path, b"new")
    assert file.read_bytes() == b"the old text" and pipe.is_fifo()


@pytest.mark.parametrize("name", ["file", "linked", "new"])
def test_without_room_nothing_changes(file, name):
    if name == "linked":
        os.link(file, file.with_name(name))
    before = {path: path.read_bytes() for path in file.parent.iterdir()}

    with pytest.raises(StorageError, match="too large"), room_for(20):
        write_user_file(file.with_name(name), b"x" * 100)

    assert {path: path.read_bytes() for path in file.parent.iterdir()} == before


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_text_keeps_the_files_encoding_and_line_ends(file, mark, encoding, newline):
    file.write_bytes(mark + f"old{newline}".encode(encoding))

    write_user_text(file, "é\nnew\n")

    assert file.read_bytes() == mark + f"é{newline}new{newline}".encode(encoding)
