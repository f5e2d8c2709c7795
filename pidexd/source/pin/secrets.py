"""Tell which of the files that git does not track hold secrets."""

import fnmatch
import functools
import posixpath
import re
from collections.abc import Collection

from anyio.to_thread import run_sync

from pidexd.core.redact import PRIVATE_KEY
from pidexd.source.base import Workspace
from pidexd.source.kinds import has_binary_ending, is_source

SECRET_FILES = (
    *(".env", ".env.*", "*.env", ".envrc", ".dev.vars", ".npmrc", ".yarnrc.yml", ".pypirc"),
    *(".netrc", ".git-credentials", ".aws", ".ssh", ".kube", "id_rsa*", "id_ecdsa*", "id_ed25519*"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.tfvars", "*.tfstate*", "settings.local.json"),
    *("*.jks", "*.keystore", ".pgpass", ".htpasswd", "auth.json", "credentials"),
    *(
        f"*{word}{ending}"
        for word in ("secret", "secrets", "credentials")
        for ending in (".json", ".toml", ".yaml", ".yml", ".ini", ".txt")
    ),
)
_SECRET_FOLDERS = (".aws", ".ssh", ".kube")
_TEMPLATES = (".example", ".sample", ".template", ".dist")
_SEARCHED_BYTES = 16 * 1024


async def secrets_among(workspace: Workspace, top: str, untracked: Collection[str]) -> list[str]:
    """Those that are named like a secret, or hold a private key. Code is always reviewed."""

    def sort_by_name() -> tuple[list[str], list[str]]:
        data = [path for path in untracked if not is_source(path) and not path.endswith("/")]
        unclear = [p for p in data if not _has_a_secrets_name(p) and not has_binary_ending(p)]
        return list(filter(_has_a_secrets_name, data)), [f"{top}/{path}" for path in unclear]

    named, unclear = await run_sync(sort_by_name)
    starts = await workspace.read(unclear, _SEARCHED_BYTES)
    keys = await run_sync(
        lambda: [p for p in starts if PRIVATE_KEY.search(starts[p].decode("latin-1"))]
    )
    return [*named, *(path.removeprefix(f"{top}/") for path in keys)]


def _has_a_secrets_name(path: str) -> bool:
    folder, name = posixpath.split(path)
    if any(part in _SECRET_FOLDERS for part in folder.split("/")):
        return True
    return bool(name_pattern(SECRET_FILES).match(name)) and not name.endswith(_TEMPLATES)


@functools.cache
def name_pattern(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """Matches a file's name against the last part of each pattern, in either case."""
    names = (pattern.rstrip("/").rpartition("/")[2] for pattern in patterns)
    return re.compile("|".join(map(fnmatch.translate, names)), re.IGNORECASE)
