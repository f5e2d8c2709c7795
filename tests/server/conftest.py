import os
import shutil

import pytest


@pytest.fixture
def pi_folder(pidexd, provider):
    return provider.serve_pi(pidexd)


@pytest.fixture
def path_with(tmp_path):
    """Makes a PATH that finds these programs and no others."""

    def make(*programs):
        folder = tmp_path / f"bin-{'-'.join(programs)}"
        folder.mkdir(exist_ok=True)
        for program in programs:
            if not os.path.lexists(folder / program):
                (folder / program).symlink_to(shutil.which(program))
        return str(folder)

    return make
