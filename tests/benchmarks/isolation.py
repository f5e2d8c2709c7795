"""What isolating a lane costs, against sandbox-runtime, and how long the proxy holds an answer."""

import functools
import os
import shutil
import socket
import statistics
import threading
import time
from pathlib import Path
from unittest import mock

from anyio.from_thread import start_blocking_portal

from pidexd.execution.isolation.proxy import Proxy
from pidexd.records.job import Mount
from tests.benchmarks.bench import medians
from tests.benchmarks.fence_cost import one_lane, srt

_PIECES = 200


def frozen_view(bench, project):
    """As a pin is laid out: a checkout that many runs share, and the live git folder."""
    checkout = bench.folder()
    project.git("checkout-index", "--all", f"--prefix={checkout}/")
    (checkout / ".git").mkdir()
    git = f"{project}/.git"
    return [Mount(path=str(project), layers=[str(checkout)]), Mount(path=git, layers=[git])]


def delay_of_a_piece(connect):
    """The median milliseconds from a server's write to the client's read, in a slow stream."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def stream():
            with listener.accept()[0] as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for _ in range(_PIECES):
                    time.sleep(0.005)
                    connection.sendall(b"%d\n" % time.monotonic_ns())

        threading.Thread(target=stream, daemon=True).start()
        with connect(listener.getsockname()[1]) as client, client.makefile("rb") as lines:
            stamps = (line for line in lines if line[:1].isdigit())
            return statistics.median((time.monotonic_ns() - int(line)) / 1e6 for line in stamps)


def through_the_proxy(portal, port):
    listener = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(listener.getsockname())
    portal.start_task_soon(Proxy([f"127.0.0.1:{port}"]).serve, listener)
    client.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\nHost: provider\r\n\r\n" % port)
    return client


def _fill(folder, files):
    for number in range(files):
        package = folder / f"package-{number // 30}"
        package.mkdir(parents=True, exist_ok=True)
        (package / f"{number}.js").touch()


def _added_by_isolation(bench, portal, project, view):
    lanes = (one_lane(bench, project, "overlay", view=view, isolated=on) for on in (False, True))
    plain, private = medians(25, *(functools.partial(portal.call, lane) for lane in lanes))
    return plain, private


def isolated(bench):
    """what isolation adds to one no-op lane, 45,000 files, as many in node_modules and at home"""
    project, home = bench.tree(45_000), bench.folder()
    in_the_home = [home / name for name in (".cargo/registry", ".nvm/versions", "papers")]
    modules = project.path / "node_modules"
    tree, git = frozen_view(bench, project)
    for folder in (*in_the_home, modules, Path(tree.layers[0], modules.name)):
        folder.mkdir(parents=True, exist_ok=True)
    project.write(".git/info/exclude", "node_modules/\n")
    tree = tree.model_copy(update={"ignored": [str(modules)]})
    view = [tree, git, Mount(path=str(modules), layers=[str(modules)])]
    try:
        with start_blocking_portal() as portal, mock.patch.dict(os.environ, HOME=str(home)):
            _, when_empty = _added_by_isolation(bench, portal, project, view)
            _fill(modules, 45_000)
            for folder in in_the_home:
                _fill(folder, 15_000)
            plain, private = _added_by_isolation(bench, portal, project, view)
            live_plain, live_private = _added_by_isolation(bench, portal, project, [])
    finally:
        shutil.rmtree(modules)
    bench.bound("added to a lane that reviews a change", private - plain, 50, "ms")
    bench.compare("such a lane", private, when_empty, "one with both folders empty", at_most=1.2)
    bench.bound("added to the first lane that reviews a plan", live_private - live_plain, 50, "ms")


def untrusted(bench):
    """one no-op lane with and without --untrusted, 45,000 files, and a streamed answer"""
    project = bench.tree(45_000)
    view = frozen_view(bench, project)
    with start_blocking_portal() as portal:
        lanes = [
            functools.partial(
                portal.call, one_lane(bench, project, "overlay", view=view, untrusted=flag)
            )
            for flag in (False, True)
        ]
        plain, isolated, other = medians(15, *lanes, srt(bench, project))
        proxied = delay_of_a_piece(functools.partial(through_the_proxy, portal))
        portal.call(portal.stop, True)
    direct = delay_of_a_piece(lambda port: socket.create_connection(("127.0.0.1", port)))
    bench.bound("added by --untrusted", isolated - plain, 100, "ms")
    bench.compare("added by --untrusted", isolated - plain, other, "srt", faster=5)
    bench.compare("a streamed piece", proxied, direct, "a direct connection")
    bench.bound("its added delay", proxied - direct, 2, "ms")
