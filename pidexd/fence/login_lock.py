"""Clear the lock that a killed lane left beside the user's login, and never anyone else's.

Pi locks `auth.json` by making a folder, and waits 30 s before it takes over a stale one. A folder
does not say who made it, so lanes run with an odd umask: what they make has a mode of its own.
"""

import fcntl
import os
import time

# Files still get 644; only folders and programs lose their execute bit for others.
LANE_UMASK = 0o023
_MADE_BY_A_LANE = 0o777 & ~LANE_UMASK
_LONGEST_REFRESH_SECONDS = 3.0


class LoginLock:
    def __init__(self, login: str) -> None:
        self._lock = f"{login}.lock"
        self._folder = os.path.dirname(login)
        self._names_before = set(os.listdir(self._folder))
        # Held by every lane that shares this login, for as long as it lives.
        self._presence = os.open(self._folder, os.O_RDONLY | os.O_CLOEXEC)
        self.tidy(killed=False)
        self._flock(fcntl.LOCK_SH)

    def tidy(self, *, killed: bool) -> None:
        """`killed`: this lane had no chance to release what it held."""
        # Let go first, so that of two lanes that end together one finds itself alone.
        self._flock(fcntl.LOCK_UN)
        alone = self._flock(fcntl.LOCK_EX | fcntl.LOCK_NB)
        if alone or (killed and self._stays_unchanged()):
            self._remove_if_a_lane_made(self._lock)
        # The right to make the lock is the right to make any empty folder beside it.
        for name in set(os.listdir(self._folder)) - self._names_before:
            if f"{self._folder}/{name}" != self._lock:
                self._remove_if_a_lane_made(f"{self._folder}/{name}")
        self._flock(fcntl.LOCK_UN)

    def _flock(self, operation: int) -> bool:
        try:
            fcntl.flock(self._presence, operation)
        except OSError:
            return False
        return True

    def _stays_unchanged(self) -> bool:
        """Another lane that holds the lock lets go of it once its refresh is done."""
        deadline = time.monotonic() + _LONGEST_REFRESH_SECONDS
        try:
            made = os.lstat(self._lock).st_ctime_ns
            while os.lstat(self._lock).st_ctime_ns == made:
                if time.monotonic() > deadline:
                    return True
                time.sleep(0.05)
        except OSError:
            pass
        return False

    def _remove_if_a_lane_made(self, path: str) -> None:
        try:
            if os.lstat(path).st_mode & 0o170777 == 0o040000 | _MADE_BY_A_LANE:
                for folder, _, _ in os.walk(path, topdown=False):
                    os.rmdir(folder)
        except OSError:
            pass
