import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.needs import need_program

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.js", "export const a = (b) => b == 1;\n", "noDoubleEquals"),
        ("a.css", "a {\n  colr: red;\n}\n", "noUnknownProperty"),
        ("a.ts", 'export const a: number = "x";\n', "TS2322"),
        ("hook", "#!/bin/sh\necho $1\n", "SC2086"),
    ],
)
def test_a_fault_fails_the_check_unless_its_file_is_exempt(tmp_path, name, text, complaint):
    need_program("biome", "tsc", "shellcheck")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".ci").mkdir()
    shutil.copy(ROOT / "biome.json", tmp_path)
    script = shutil.copy(ROOT / ".ci/check-languages", tmp_path / ".ci")
    (tmp_path / name).write_text(text)

    def check(exempt):
        (tmp_path / ".ci/exempt-files").write_text(f"{exempt}\n.ci/check-languages\n")
        return subprocess.run(["bash", script], capture_output=True, text=True)

    failed = check("another.js")
    assert failed.returncode == 1
    assert complaint in failed.stdout + failed.stderr
    assert check(name).returncode == 0
