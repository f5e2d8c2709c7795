"""Clear the lock that a killed lane left beside the user's login, and never anyone else's.

Pi locks `auth.json` by making a folder, and waits 30 s before it takes over a stale one. A folder
does not say who made it, so each lane runs with an odd umask of its own, and the lock's mode names
its maker. A lane claims its umask with a lock that the kernel drops when the lane's reaper ends.
"""

import fcntl
import os
import stat
import struct
import time

# None that a person would choose, and none that opens a file to others.
LANE_UMASKS = (0o023, 0o032, 0o036, 0o062, 0o063, 0o072, 0o073, 0o076)
_NAMES_OF_FILES = (".json", ".md")
_LONGEST_WAIT_SECONDS = 1.0


class LoginLock:
    def __init__(self, login: str) -> None:
        self._folder, name = os.path.split(login)
        self._lock = f"{name}.lock"
        self._names_before = set(self._names())
        self._claims = os.open(self._folder, os.O_RDONLY | os.O_CLOEXEC)
        users = os.umask(0o077)
        os.umask(users)
        self._umasks = [umask for umask in LANE_UMASKS if umask != users]
        self._take_turn()
        # An earlier lane's reaper may have been killed along with it.
        self._remove_if_abandoned(self._lock)
        # With none free, lanes share one, and the last of them to end clears the lock.
        free = (umask for umask in self._umasks if not self._is_claimed(umask))
        self.umask = next(free, self._umasks[-1])
        self._claim(fcntl.F_OFD_SETLK, fcntl.F_RDLCK, self.umask)
        self._flock(fcntl.LOCK_UN)

    def tidy(self) -> None:
        """Call it once all the lane's processes are gone."""
        self._take_turn()
        self._claim(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, self.umask)
        self._remove_if_abandoned(self._lock)
        # The right to make the lock is the right to make any empty folder beside it.
        for name in set(self._names()) - self._names_before - {self._lock}:
            if name.endswith(_NAMES_OF_FILES):
                self._remove_empty_folders(name)
            else:
                self._remove_if_abandoned(name)
        os.close(self._claims)

    def _remove_if_abandoned(self, name: str) -> None:
        try:
            umask = ~os.lstat(f"{self._folder}/{name}").st_mode & 0o777
        except OSError:
            return
        if umask in self._umasks and not self._is_claimed(umask):
            self._remove_empty_folders(name)

    def _remove_empty_folders(self, name: str) -> None:
        try:
            if stat.S_ISDIR(os.lstat(f"{self._folder}/{name}").st_mode):
                for folder, _, _ in os.walk(f"{self._folder}/{name}", topdown=False):
                    os.rmdir(folder)
        except OSError:
            pass

    def _names(self) -> list[str]:
        try:
            return os.listdir(self._folder)
        except OSError:
            return []

    def _is_claimed(self, umask: int) -> bool:
        """By another lane. Where the file system cannot say, it counts as claimed."""
        return self._claim(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, umask) != fcntl.F_UNLCK

    def _claim(self, operation: int, kind: int, umask: int) -> int | None:
        """A claim is a shared lock on the folder's byte with that number."""
        request = struct.pack("hhqqi4x", kind, os.SEEK_SET, umask, 1, 0)
        try:
            return int(struct.unpack_from("h", fcntl.fcntl(self._claims, operation, request))[0])
        except OSError:
            return None

    def _take_turn(self) -> None:
        """Bounded, since any process can take this lock, and a lane must not hang on it."""
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while not self._flock(fcntl.LOCK_EX | fcntl.LOCK_NB) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _flock(self, operation: int) -> bool:
        try:
            fcntl.flock(self._claims, operation)
        except OSError:
            return False
        return True
