"""What a child of the daemon may inherit."""

import os

_PRIVATE_PREFIXES = ("TELEGRAM_", "LISTEN_", "WATCHDOG_", "PIDEXD_TELEGRAM", "PIDEXD_DASHBOARD")
_PRIVATE_NAMES = frozenset(
    {
        "CREDENTIALS_DIRECTORY",
        "NOTIFY_SOCKET",
        "PIDEXD_SOCKET",
        # A forge's token is for pidexd's own calls to that forge.
        *("GITHUB_TOKEN", "GH_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN"),
        # Set when pidexd runs from a git hook; they would aim git at the wrong repository.
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_COMMON_DIR",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_QUARANTINE_PATH",
        "GIT_CONFIG_PARAMETERS",
        "GIT_LITERAL_PATHSPECS",
        "GIT_GLOB_PATHSPECS",
        "GIT_NOGLOB_PATHSPECS",
        "GIT_ICASE_PATHSPECS",
        "GIT_DIFF_OPTS",
        "GIT_ATTR_SOURCE",
    }
)


def child_environment() -> dict[str, str]:
    """The daemon's environment, without its secrets and systemd's variables."""
    token = os.environ.get("TELEGRAM_BOT_TOKEN", "").strip()
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _PRIVATE_NAMES
        and not name.startswith(_PRIVATE_PREFIXES)
        and not (len(token) > 8 and token in value)
    }
