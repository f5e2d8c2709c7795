"""The environment of an isolated job."""

import fnmatch
from collections.abc import Iterable

from pidexd.core.environment import child_environment

# These name files, which the job must then be able to read.
CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
    "CURL_CA_BUNDLE",
)
# Each names a toolchain's folder, which the job must then be able to read.
TOOLCHAIN_FOLDERS = (
    *("JAVA_HOME", "GOROOT", "GOMODCACHE", "RUSTUP_HOME", "PYENV_ROOT", "UV_PYTHON_INSTALL_DIR"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "NVM_DIR", "VOLTA_HOME", "ASDF_DATA_DIR", "MISE_DATA_DIR"),
    *("DOTNET_ROOT", "GEM_HOME"),
)
TOOLCHAIN_VARIABLES = (
    *TOOLCHAIN_FOLDERS,
    *("CARGO_HOME", "RUSTUP_TOOLCHAIN", "RUSTFLAGS", "GOPATH", "GOFLAGS", "GOTOOLCHAIN"),
    *("PYENV_VERSION", "ASDF_*_VERSION", "CC", "CXX", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH"),
    *("CGO_ENABLED", "GOEXPERIMENT", "GRADLE_USER_HOME", "MAVEN_USER_HOME"),
)
_HARMLESS = ("USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "LC_*", "NO_COLOR")
# The user's own proxy may have a password in its address. Only pidexd's proxy talks to it.
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_BEHIND_THE_PROXY = {
    # Without it, Node's own fetch ignores the proxy.
    "NODE_USE_ENV_PROXY": "1",
    # Each would look for a newer version of itself, and the user would be warned of a refused host.
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}


def allowed_variables(patterns: Iterable[str]) -> dict[str, str]:
    allowed = (*_HARMLESS, *patterns)
    return {
        name: value
        for name, value in child_environment().items()
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in allowed)
        and name.lower() not in _PROXY_VARIABLES
    }


def proxy_variables(port: int | None) -> dict[str, str]:
    """Without a port of pidexd's proxy, the user's own variables."""
    if port is None:
        return {n: v for n, v in child_environment().items() if n.lower() in _PROXY_VARIABLES}
    address = f"http://127.0.0.1:{port}"
    names = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
    return dict.fromkeys(names, address) | _BEHIND_THE_PROXY
