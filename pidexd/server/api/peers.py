"""Who may use the socket: its owner, and no lane."""

import os
import socket
import struct
import weakref

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from pidexd.core.errors import PidexdError
from pidexd.core.processes import identity, runs_in_a_lane

_CREDENTIALS = struct.Struct("iII")
_admitted: weakref.WeakSet[object] = weakref.WeakSet()

log = structlog.get_logger()


@web.middleware
async def owner_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    transport = request.transport
    if transport is None:
        raise ConnectionResetError
    if transport not in _admitted:
        connection = transport.get_extra_info("socket")
        pid, uid, _ = _CREDENTIALS.unpack(
            connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        )
        if uid not in (0, os.getuid()):
            raise PidexdError("only the daemon's owner may use it", code="forbidden", status=403)
        # Pid 0 is a caller outside the daemon's namespace, where no lane is. A caller that has
        # gone may be a lane that left its request behind, so it is looked for last.
        if pid and (runs_in_a_lane(pid) or identity(pid) is None):
            log.warning("request.refused", path=request.path, pid=pid)
            raise PidexdError("a lane may not command pidexd", code="caller-is-a-lane", status=403)
        _admitted.add(transport)
    return await handler(request)
