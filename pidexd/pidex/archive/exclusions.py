"""What the archive leaves out, and the reason that its report gives."""

import re
import stat

from pidexd.core.redact import ACCESS_TOKEN, PRIVATE_KEY
from pidexd.core.text import display_path
from pidexd.execution.fence.differences import Entry
from pidexd.records.run import OUTPUT_FOLDER
from pidexd.source.patches import as_text

ARCHIVED_FOLDERS = (OUTPUT_FOLDER, "wiki")
MAX_FILES = 5000
MAX_BYTES = 50 * 1024 * 1024
MAX_FILE_BYTES = 2 * 1024 * 1024
MAX_DEPTH = 16

EXCLUDED_FOLDERS = (
    *(".git", "node_modules", ".ssh", ".aws", ".config"),
    *("secret", "secrets", ".secrets", "credential", "credentials", ".credentials"),
)
_BY_NAME = {
    "key-or-env-file": re.compile(
        r".*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|env)|\.env(?:rc|[.-].*)?"
        r"|id_(?:rsa|dsa|ecdsa|ed25519).*|\.(?:npmrc|yarnrc|netrc|pypirc|pgpass|git-credentials)"
        r"|(?:auth|credentials|secrets)\.(?:json|ya?ml|toml)"
    ),
    "script": re.compile(
        r".*\.(?:[cm]?[jt]s|[jt]sx|(?:ba|z|k|c|fi)?sh|ps[dm]?1|bat|cmd|command|vbs|py|rb|pl|php"
        r"|lua|desktop)"
    ),
    "binary": re.compile(r".*\.(?:exe|com|msi|dll|so|dylib|jar|class|wasm|bin|node|pyc|o|a)"),
}
# Some volumes show every file as executable, so the bit says nothing about these.
_DOCUMENT = re.compile(r".*\.(?:mdx?|txt|log|jsonl?|sarif|ya?ml|toml|csv|html?|patch|diff|rst)")
_ASSIGNED_SECRET = re.compile(
    r"(?:api[_-]?key|secret|token|password)[\"']?[ \t]{0,4}[:=][ \t]{0,4}[\"']?"
    r"(?=[A-Za-z_./+=-]{0,60}\d)[A-Za-z0-9_./+=-]{20}",
    re.IGNORECASE,
)


def is_archived_path(path: str) -> bool:
    return path.partition("/")[0] in ARCHIVED_FOLDERS


def is_safe_name(path: str) -> bool:
    """A listing is only the container's word."""
    is_plain = path == display_path(path) and "\\" not in path
    return is_plain and is_archived_path(path) and {"", ".", ".."}.isdisjoint(path.split("/"))


def excluded_entry(path: str, entry: Entry) -> str | None:
    """From its name and metadata."""
    parts = path.lower().split("/")
    if not is_safe_name(path) or (entry.is_file and len(parts) == 1):
        return "unsafe-name"
    if any(part in EXCLUDED_FOLDERS for part in parts):
        return "excluded-folder"
    if len(parts) > MAX_DEPTH:
        return "too-deep"
    if entry.is_folder:
        return None
    if stat.S_ISLNK(entry.mode) or (entry.is_file and entry.links > 1):
        return "link"
    if not entry.is_file:
        return "special-file"
    if reason := next((why for why, names in _BY_NAME.items() if names.fullmatch(parts[-1])), None):
        return reason
    if entry.mode & 0o111 and not _DOCUMENT.fullmatch(parts[-1]):
        return "script"
    return "too-large" if entry.size > MAX_FILE_BYTES else None


def excluded_content(data: bytes) -> str | None:
    if len(data) > MAX_FILE_BYTES:
        return "too-large"
    text = as_text(data)
    if text is None or "\0" in text:
        return "binary"
    if text.startswith("#!"):
        return "script"
    if any(shape.search(text) for shape in (PRIVATE_KEY, ACCESS_TOKEN, _ASSIGNED_SECRET)):
        return "secret"
    return None
