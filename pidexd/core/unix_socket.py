"""Reach a Unix socket whose path is longer than the 108 bytes that an address holds."""

import os
import socket

_LONGEST_ADDRESS = 107


def open_socket(path: str, *, listen: bool = False) -> socket.socket:
    endpoint = socket.socket(socket.AF_UNIX)
    folder = None
    try:
        if len(os.fsencode(path)) > _LONGEST_ADDRESS:
            folder = os.open(os.path.dirname(path), os.O_PATH)
            path = f"/proc/self/fd/{folder}/{os.path.basename(path)}"
        if listen:
            # On Linux the file takes the socket's mode, so it is never open to others.
            os.fchmod(endpoint.fileno(), 0o600)
            endpoint.bind(path)
            endpoint.listen(socket.SOMAXCONN)
        else:
            endpoint.connect(path)
    except OSError:
        endpoint.close()
        raise
    finally:
        if folder is not None:
            os.close(folder)
    return endpoint
