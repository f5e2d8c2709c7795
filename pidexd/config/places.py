"""Where config, state and the socket are.

Every command passes through here, so it deals in plain strings and imports only `os`.
"""

import os

_PIDEX_PATHS = ("modules/pidex", "extensions/pidex", "agents/pidex-planner.md")


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def xdg_folder(variable: str, default: str) -> str:
    folder = os.environ.get(variable, "")
    return os.path.normpath(folder) if os.path.isabs(folder) else os.path.expanduser(default)


class Places:
    VARIABLES = ("PIDEXD_ROOT", "PIDEXD_SOCKET")

    def __init__(self, root: str | None = None) -> None:
        environ = os.environ
        root = root or environ.get("PIDEXD_ROOT")
        self.root = _absolute(root) if root else None
        if self.root:
            self.config = f"{self.root}/config"
            state = f"{self.root}/state"
        else:
            self.config = xdg_folder("XDG_CONFIG_HOME", "~/.config") + "/pidexd"
            state = xdg_folder("XDG_STATE_HOME", "~/.local/state") + "/pidexd"
        self.state = _absolute(
            environ.get("PIDEX_STATE_DIR") or environ.get("RUNNING_PI_STATE_DIR") or state
        )

        if environ.get("PIDEXD_SOCKET"):
            self.socket = _absolute(environ["PIDEXD_SOCKET"])
        elif not self.root and (runtime := xdg_folder("XDG_RUNTIME_DIR", "")):
            self.socket = f"{runtime}/pidexd/pidexd.sock"
        else:
            self.socket = f"{self.state}/parallel-agents/pidexd.sock"

        self.settings_file = f"{self.config}/pidexd.toml"
        self.environment_file = f"{self.config}/pidexd.env"
        self.telegram_token_file = f"{self.config}/telegram-bot-token"
        routes = environ.get("PIDEX_CONFIG_FILE")
        self.routes_file = _absolute(routes) if routes else f"{self.config}/agents.json"
        self.prompts = f"{self.config}/prompts"
        # PIDEX keeps lane status and sandboxes under its root, whatever the variables say.
        self.pidex_state = state if self.state != state and self.is_pidex_checkout() else self.state
        self.status_file = f"{self.pidex_state}/parallel-agents/status.json"
        # State that PIDEX does not share is kept in one folder, so that a fence can hide it.
        self.private = f"{self.state}/parallel-agents/pidexd"
        self.database = f"{self.private}/pidexd.db"
        self.log_file = f"{self.private}/daemon.log"
        self.hook_sessions = f"{self.private}/hook-sessions"
        self.linter_results = f"{self.private}/linter-results"
        self.transcripts = f"{self.private}/transcripts"
        self.replays = f"{self.private}/replays"
        self.artifacts = f"{self.private}/artifacts"

    def written_by_pidexd(self) -> list[str]:
        """State that changes while lanes run, in case it lies inside a workspace."""
        names = ("parallel-agents", "metrics", "telegram", "pipeline-events", "project-archives")
        return [os.path.realpath(f"{state}/{name}") for state in self.states() for name in names]

    def states(self) -> list[str]:
        return list(dict.fromkeys((self.pidex_state, self.state)))

    def sandbox_record(self, project_id: str) -> str:
        paths = [f"{state}/sandbox-projects/{project_id}.json" for state in self.states()]
        return next(filter(os.path.exists, paths), paths[0])

    def archive(self, project_id: str) -> str:
        state = os.path.dirname(os.path.dirname(self.sandbox_record(project_id)))
        return f"{state}/project-archives/{project_id}"

    def transcript(self, run_id: str, lane_key: str) -> str:
        return f"{self.transcripts}/{run_id}/{lane_key}.log"

    def uses_pidex(self) -> bool:
        """Whether PIDEX's checkout, variables or lane files are in use."""
        lane_files = (f"{self.config}/parallel-agents{part}.json" for part in ("", ".local"))
        has_variable = any(name.startswith("PIDEX_") for name in os.environ)
        return has_variable or self.is_pidex_checkout() or any(map(os.path.exists, lane_files))

    def is_pidex_checkout(self) -> bool:
        if not self.root:
            return False
        if any(os.path.exists(f"{self.root}/{path}") for path in _PIDEX_PATHS):
            return True
        import json

        try:
            with open(f"{self.root}/package.json", "rb") as file:
                return str(json.load(file)["name"]).rpartition("/")[2] == "pidex"
        except (OSError, ValueError, KeyError, TypeError):
            return False
