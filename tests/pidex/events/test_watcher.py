"""Which folders are watched, and how soon a write is heard of."""

import shutil
import subprocess

from tests.pidex.events.stream import Stream
from tests.support.needs import need_program, unavailable
from tests.support.waiting import until


def test_a_watch_folder_may_come_later_and_may_be_made_anew(own_stream, pidexd, tmp_path):
    stream = own_stream
    folder = tmp_path / "not/there/yet"
    stream.path = folder / "shop/p.jsonl"
    pidexd.set(watch=[str(folder)])
    pidexd.start()
    assert not (tmp_path / "not").exists()

    stream.append(stream.trigger("a"))
    assert stream.names() == ["a"]

    shutil.rmtree(tmp_path / "not")
    stream.append(stream.trigger("b"))
    assert stream.names() == ["a", "b"]


def test_a_folder_added_to_the_settings_is_watched_from_then_on(own_stream, pidexd, tmp_path):
    pidexd.start()
    added = Stream(pidexd, own_stream.project, tmp_path / "linked/p.jsonl")
    (tmp_path / "real").mkdir()
    (tmp_path / "linked").symlink_to(tmp_path / "real")
    added.append(added.trigger("history"))

    pidexd.set(watch=["state/pipeline-events", str(tmp_path / "linked")])

    until(lambda: added.append(added.trigger("new")) or added.runs(), "the folder to be watched")
    assert set(added.names()) == {"new"}
    own_stream.append(own_stream.trigger("a"))
    assert own_stream.names() == ["a"]


def test_rows_act_when_inotify_is_used_up(own_stream, pidexd):
    # The limit belongs to the daemon's own user namespace.
    limit = 'echo 0 > /proc/sys/user/max_inotify_instances && exec "$@"'
    pidexd.prefix = ["unshare", "--user", "--map-root-user", "sh", "-c", limit, "sh"]
    need_program("unshare")
    if subprocess.run([*pidexd.prefix, "true"], capture_output=True).returncode:
        unavailable("cannot set a limit in a user namespace")
    own_stream.append("")
    pidexd.start()

    own_stream.append(own_stream.trigger("a"))

    assert own_stream.names() == ["a"]
    assert "events.polling" in [entry["event"] for entry in pidexd.log()]
