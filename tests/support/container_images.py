"""Root file systems for test containers, put together from this machine's own programs."""

import io
import os
import re
import shutil
import subprocess
import tarfile

from tests.support.needs import need_program

NODE_UID = os.getuid() or 1000
_GNU_TOOLS = """
    bash basename cat chmod cp cut dirname env find grep head id ln ls mkdir mkfifo mv readlink
    realpath rm sed seq setsid sha256sum sleep sort stat tail touch tr wc xargs
"""
_ACCOUNTS = {
    "etc/passwd": f"root:x:0:0::/root:/bin/sh\nnode:x:{NODE_UID}:{NODE_UID}::/home/node:/bin/sh\n",
    "etc/group": f"root:x:0:\nnode:x:{NODE_UID}:\n",
}


def write_image(kind, path):
    links = {"bin": "usr/bin"}
    if kind == "debian":
        names = ["dash", *_GNU_TOOLS.split()]
        links["usr/bin/sh"] = "dash"
    else:
        names = ["busybox"]
        need_program("busybox")
        applets = subprocess.check_output(["busybox", "--list"], text=True).split()
        links |= {f"usr/bin/{name}": "busybox" for name in applets if name != "busybox"}
    names += [] if kind == "bare" else ["git"]
    need_program(*names)
    programs = {f"usr/bin/{name}": shutil.which(name) for name in names}
    # Node is too large to copy for each session, so it is mounted, and finds its libraries here.
    linked = [*programs.values(), *filter(None, [kind == "debian" and shutil.which("node")])]
    with tarfile.open(path, "w", dereference=True) as archive:
        for name, source in {**programs, **_system_libraries(linked)}.items():
            archive.add(source, name)
        for name, text in _ACCOUNTS.items():
            archive.addfile(_entry(name, size=len(text)), io.BytesIO(text.encode()))
        for name, target in links.items():
            archive.addfile(_entry(name, type=tarfile.SYMTYPE, linkname=target))
        for name in ("workspace", "home/node"):
            archive.addfile(_entry(name, type=tarfile.DIRTYPE, mode=0o755, uid=NODE_UID))


def _system_libraries(programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {path[1:]: path for path in re.findall(r"\s((?:/usr)?/lib\S+) \(0x", listing)}


def _entry(name, **fields):
    entry = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(entry, field, value)
    return entry
