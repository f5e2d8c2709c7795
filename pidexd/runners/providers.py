"""The well-known model providers, under the names that most agent programs give them."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pidexd.core.errors import ConfigError
from pidexd.core.hosts import join_address, split_address


class KnownProvider(NamedTuple):
    address: str
    # The first one that is set holds the key.
    key_variables: tuple[str, ...] = ()
    # Where a subscription's calls and refreshes go.
    login_addresses: tuple[str, ...] = ()


class Needs(NamedTuple):
    """What an isolated lane needs beyond its provider's usual host and key."""

    # Completes "The lane ...".
    cause: str
    hosts: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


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
        # Each plan has a host of its own, which the login's token names.
        ("https://api.github.com", "https://*.githubcopilot.com"),
    ),
}
# Where the logins of further providers are refreshed.
_LOGIN_ADDRESSES = {
    "google-ai-ultra": "https://oauth2.googleapis.com",
    "kimi-coding": "https://auth.kimi.com",
}
_MAKERS = {"anthropic": "claude", "openai": "gpt|codex", "google": "gemini", "deepseek": "deepseek"}


def known_provider(name: str) -> KnownProvider:
    """One that is not in the table has no address, and its key's variable goes by its name."""
    variable = re.sub(r"\W", "_", name).upper() + "_API_KEY"
    return KNOWN.get(name) or KnownProvider("", (variable,))


def login_addresses(name: str, login: Mapping[str, Any]) -> list[str]:
    """Where a stored login's calls and refreshes go. A plain key has none of its own."""
    if login.get("type") != "oauth":
        return []
    addresses = [*known_provider(name).login_addresses, _LOGIN_ADDRESSES.get(name, "")]
    if server := str(login.get("enterpriseUrl") or "").rpartition("://")[2].strip("/"):
        addresses += [f"https://api.{server}", f"https://copilot-api.{server}"]
    if proxy := re.search(r"proxy-ep=proxy\.([^;]+)", str(login.get("access"))):
        addresses.append(f"https://api.{proxy[1]}")
    return addresses


def gateways(prefix: str, variables: Mapping[str, str]) -> dict[str, str]:
    """The variables, such as OPENAI_BASE_URL, that send a provider's calls to another address."""
    start = re.sub(r"\W", "_", prefix).upper()
    return {n: v for n, v in variables.items() if n.startswith(start) and n.endswith("_BASE_URL")}


def cloud_needs(name: str, variables: Mapping[str, str]) -> tuple[Needs, ...]:
    """A cloud's login opens far more than its models, so a lane does not get it unasked."""

    def first(*names: str, default: str) -> str:
        return next(filter(None, map(variables.get, names)), default)

    if "bedrock" in name:
        region = first("AWS_REGION", "AWS_DEFAULT_REGION", default="us-east-1")
        hosts = [f"bedrock-runtime.{region}.amazonaws.com:443"]
        has_key = first("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", default="")
        files = () if has_key else ("~/.aws",)
        return (Needs("uses Amazon Bedrock", tuple(hosts), ("AWS_*",), files),)
    if "vertex" in name:
        region = first("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION", default="global")
        hosts = [*hosts_of(vertex_address(region))]
        usual = "~/.config/gcloud/application_default_credentials.json"
        login = first("GOOGLE_APPLICATION_CREDENTIALS", default=usual)
        names = ("GOOGLE_*", "CLOUD_ML_REGION")
        return (Needs("uses Vertex AI", (*hosts, "oauth2.googleapis.com:443"), names, (login,)),)
    if "foundry" in name:
        resource = first("ANTHROPIC_FOUNDRY_RESOURCE", default="*")
        return (Needs("uses Microsoft Foundry", (f"{resource}.services.ai.azure.com:443",)),)
    if "azure" in name and not gateways("AZURE", variables):
        resource = first("AZURE_OPENAI_RESOURCE_NAME", "AZURE_RESOURCE_NAME", default="*")
        return (Needs("uses Azure OpenAI", (f"{resource}.openai.azure.com:443",)),)
    return ()


def vertex_address(region: str) -> str:
    if region == "global":
        return "https://aiplatform.googleapis.com"
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{region}-aiplatform.googleapis.com"


def command_needs(*commands: object) -> tuple[Needs, ...]:
    """A command that fetches a key runs inside the sandbox too. It may name what it reads."""
    needs = []
    for command in (command for command in commands if command and isinstance(command, str)):
        paths = re.findall(
            r"(?<![^\s=<])[~/][^\s;|)]+", command.replace("$HOME", "~").replace('"', "")
        )
        files = [path for path in paths if os.path.exists(os.path.expanduser(path))]
        names = [name for name in re.findall(r"\$\{?(\w+)", command) if name != "HOME"]
        cause = f"gets its key from a command, {command.split()[0]}"
        needs.append(Needs(cause, (), tuple(names), tuple(files)))
    return tuple(needs)


def hosts_of(*addresses: object) -> tuple[str, ...]:
    """The `host:port` of each web address. Whatever else a config holds there is passed over."""
    hosts = []
    for address in addresses:
        try:
            parts = urlsplit(address.strip() if isinstance(address, str) else "")
            port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
            # A catalogue may give a pattern, such as https://{region}.example.com.
            hosts.append(
                join_address(*split_address(join_address(parts.hostname or "", port or 0)))
            )
        except ValueError:
            continue
    return tuple(dict.fromkeys(hosts))


def unknown_provider(example: str) -> ConfigError:
    return ConfigError(f"an isolated lane must know its provider; name it: {example}")


def maker_of(lane: str) -> str:
    """Who makes the lane's model, as far as its name tells; else the name itself."""
    return next((maker for maker, sign in _MAKERS.items() if re.search(sign, lane.lower())), lane)
