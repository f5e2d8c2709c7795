"""The well-known model providers, under the names that most agent programs give them."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from pidexd.core.errors import ConfigError
from pidexd.core.hosts import join_address


class KnownProvider(NamedTuple):
    address: str
    # The first one that is set holds the key.
    key_variables: tuple[str, ...] = ()
    # Where a subscription's calls and refreshes go.
    login_addresses: tuple[str, ...] = ()


_CHATGPT = ("https://chatgpt.com", "https://auth.openai.com")
_GOOGLE_KEYS = ("GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY")
KNOWN = {
    "anthropic": KnownProvider(
        "https://api.anthropic.com", ("ANTHROPIC_API_KEY",), ("https://platform.claude.com",)
    ),
    "openai": KnownProvider("https://api.openai.com/v1", ("OPENAI_API_KEY",), _CHATGPT),
    "openai-codex": KnownProvider("https://chatgpt.com", (), _CHATGPT),
    "google": KnownProvider("https://generativelanguage.googleapis.com", _GOOGLE_KEYS),
    "openrouter": KnownProvider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "deepseek": KnownProvider("https://api.deepseek.com", ("DEEPSEEK_API_KEY",)),
    "groq": KnownProvider("https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
    "mistral": KnownProvider("https://api.mistral.ai/v1", ("MISTRAL_API_KEY",)),
    "xai": KnownProvider("https://api.x.ai/v1", ("XAI_API_KEY",), ("https://auth.x.ai",)),
    "opencode": KnownProvider("https://opencode.ai", ("OPENCODE_API_KEY",)),
    "github-copilot": KnownProvider(
        "https://api.githubcopilot.com",
        ("COPILOT_GITHUB_TOKEN",),
        ("https://api.github.com", "https://api.individual.githubcopilot.com"),
    ),
}
_MAKERS = {"anthropic": "claude", "openai": "gpt|codex", "google": "gemini", "deepseek": "deepseek"}


def known_provider(name: str) -> KnownProvider:
    """One that is not in the table has no address, and its key's variable goes by its name."""
    variable = re.sub(r"\W", "_", name).upper() + "_API_KEY"
    return KNOWN.get(name) or KnownProvider("", (variable,))


def hosts_of(*addresses: object) -> tuple[str, ...]:
    """The `host:port` of each web address. Whatever else a config holds there is passed over."""
    hosts = []
    for address in addresses:
        try:
            parts = urlsplit(address.strip() if isinstance(address, str) else "")
            port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        except ValueError:
            continue
        if parts.hostname and port:
            hosts.append(join_address(parts.hostname, port))
    return tuple(dict.fromkeys(hosts))


def unknown_provider(example: str) -> ConfigError:
    return ConfigError(f"an untrusted review must know the lane's provider; name it: {example}")


def maker_of(lane: str) -> str:
    """Who makes the lane's model, as far as its name tells; else the name itself."""
    return next((maker for maker, sign in _MAKERS.items() if re.search(sign, lane.lower())), lane)
