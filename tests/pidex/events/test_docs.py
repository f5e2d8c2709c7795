import re
import subprocess
from pathlib import Path

from tests.support.needs import need_program

PAGE = Path(__file__).parents[3] / "docs/event-files.md"


def test_the_example_starts_a_review(own_stream, pidexd, project):
    need_program("jq")
    [example] = re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (pidexd.home / ".local/state").mkdir(parents=True)
    (pidexd.home / ".local/state/pidexd").symlink_to(pidexd.state)
    pidexd.start()

    subprocess.run(["sh", "-ec", example], cwd=project.path, env=pidexd.environment, check=True)

    run = pidexd.wait(pidexd.until_runs(1)[0])
    assert (run["pipeline_id"], run["reviewed"]) == ("shop", True)
