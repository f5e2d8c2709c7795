"""Where a model of the built-in reviewer is served, and which one variable holds its key."""

import json
import os
from typing import Literal, NamedTuple

from pidexd.runners.providers import KNOWN

Route = Literal["chat", "responses", "anthropic", "google"]


class Endpoint(NamedTuple):
    address: str
    # None if no key is sent.
    key_variable: str | None
    route: Route = "chat"
    # Which of pydantic-ai's providers knows the quirks of a server with the chat route.
    dialect: str = "openai"


def endpoints(tables: str) -> dict[str, Endpoint]:
    """By provider. `tables` is [api.providers] as JSON, and a name there wins."""
    found = {
        "anthropic": _known("anthropic", "ANTHROPIC_BASE_URL", "anthropic"),
        # A gateway at another address is more likely to have the chat route than the newer one.
        # `chat_model` knows the models that need the newer one all the same.
        "openai": _known(
            "openai", "OPENAI_BASE_URL", "chat" if _is_set("OPENAI_BASE_URL") else "responses"
        ),
        "google": _known("google", "GOOGLE_GEMINI_BASE_URL", "google"),
        "openrouter": _known("openrouter", "OPENROUTER_BASE_URL", "chat"),
        "deepseek": _known("deepseek", "DEEPSEEK_BASE_URL", "chat"),
        "ollama": _ollama(),
    }
    for name, table in json.loads(tables).items():
        found[name] = Endpoint(table["base_url"], table["key_env"])
    return found


def _is_set(variable: str) -> bool:
    return bool(os.environ.get(variable, "").strip())


def _known(name: str, address_variable: str, route: Route) -> Endpoint:
    known = KNOWN[name]
    address = os.environ.get(address_variable, "").strip() or known.address
    key_variable = next(filter(_is_set, known.key_variables), known.key_variables[0])
    return Endpoint(address, key_variable, route, name)


def _ollama() -> Endpoint:
    address = os.environ.get("OLLAMA_BASE_URL") or os.environ.get("OLLAMA_HOST") or "127.0.0.1"
    # OLLAMA_HOST is also the server's own setting, and so may be a bare host, or 0.0.0.0.
    address = address.strip().rstrip("/").removesuffix("/v1").replace("//0.0.0.0", "//127.0.0.1")
    if "://" not in address:
        host = address.replace("0.0.0.0", "127.0.0.1")
        address = f"http://{host}" if ":" in host.rpartition("]")[2] else f"http://{host}:11434"
    key_variable = "OLLAMA_API_KEY" if _is_set("OLLAMA_API_KEY") else None
    return Endpoint(f"{address}/v1", key_variable, "chat", "ollama")
