"""Find the repository around a folder. Client commands use this too, so it imports only `os`."""

import os


def work_tree(folder: str) -> str | None:
    """The root of the work tree that holds this absolute path."""
    while not os.path.exists(f"{folder}/.git"):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder
