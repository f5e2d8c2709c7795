"""The environment of an isolated job."""

import fnmatch
from collections.abc import Iterable

from pidexd.core.environment import child_environment

# These name files, which the job must then be able to read.
CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
    "CURL_CA_BUNDLE",
)
TOOLCHAIN_VARIABLES = ("JAVA_HOME", "GOROOT", "RUSTUP_HOME", "PYENV_ROOT")
_HARMLESS = ("USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "LC_*", "NO_COLOR")
# The user's own proxy may have a password in its address. Only pidexd's proxy talks to it.
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


def allowed_variables(patterns: Iterable[str]) -> dict[str, str]:
    allowed = (*_HARMLESS, *patterns)
    return {
        name: value
        for name, value in child_environment().items()
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in allowed)
        and name.lower() not in _PROXY_VARIABLES
    }


def proxy_variables(port: int) -> dict[str, str]:
    address = f"http://127.0.0.1:{port}"
    names = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
    # Without the last, Node's own fetch ignores the others.
    return dict.fromkeys(names, address) | {"NODE_USE_ENV_PROXY": "1"}
