"""Pin a project in this process, with no daemon and no lanes."""

import itertools

from pidexd.source.host import HostWorkspace
from pidexd.source.pin.changes import ChangeReader
from pidexd.source.pin.pin import Pin
from pidexd.source.pin.storage import PinStorage
from pidexd.source.revisions import Selection


def is_noise(path, is_untracked):
    return is_untracked and path.endswith(".pyc")


async def left_out(prefix):
    return is_noise


class Pinner:
    def __init__(self, folder):
        self.folder = folder
        self.storage = PinStorage(str(folder))
        self._numbers = itertools.count()

    async def pin(self, project, *, inputs=(), trusted=True, **selection):
        pin = Pin(self.storage, f"run-{next(self._numbers)}", HostWorkspace(str(project)))
        await pin.pin_inputs(inputs)
        await pin.pin_code(Selection(**selection), left_out, trusted=trusted)
        pin.save()
        return pin

    async def files(self, pin, longest=100_000):
        files = await ChangeReader(pin, is_noise, lambda path: False).read(longest, 10 * longest)
        return {file.path: file for file in files}

    async def change(self, project, **selection):
        """Where the base came from, and the changed paths."""
        pin = await self.pin(project, **selection)
        return pin.snapshot.revisions.base_source, sorted(await self.files(pin))


def commit_file(project, name):
    project.write(name, f"{name}\n")
    return project.commit()
