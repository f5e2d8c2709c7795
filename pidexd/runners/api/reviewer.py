"""The built-in reviewer's process: a prompt on stdin, and JSON events on stdout."""

import functools
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from pydantic_ai import Agent, ModelSettings, RunUsage, Tool, UsageLimits, exceptions
from pydantic_ai.models import Model
from pydantic_ai.providers import infer_provider_class

from pidexd.runners.api.endpoints import Endpoint, Route
from pidexd.runners.api.tools import RefusedError, Tools

_INSTRUCTIONS = (
    "Your tools only read the project: you can neither run nor write anything. You have "
    "{turns} turns, and may call several tools in one. Paths start at the project's root."
)
# Without a key of ours, a provider's library would send the one in its usual variable.
_NO_KEY = "no-key"
_LEVELS = {"off": False, "none": False, "max": "xhigh"}
_USUAL_LEVELS = ("minimal", "low", "medium", "high", "xhigh")


def _say(**event: object) -> None:
    # In one write, since tools run in threads.
    sys.stdout.write(json.dumps(event) + "\n")
    sys.stdout.flush()


def _model(endpoint: Endpoint, name: str, key: str | None) -> Model:
    """Each library takes about a second to import, so only the one in use is."""
    if endpoint.route == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(
            name, provider=AnthropicProvider(base_url=endpoint.address, api_key=key)
        )
    if endpoint.route == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(
            name, provider=GoogleProvider(base_url=endpoint.address, api_key=key or "")
        )
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

    provider_class: Any = infer_provider_class(endpoint.dialect)
    provider = provider_class(base_url=endpoint.address, api_key=key or _NO_KEY)
    model_class = OpenAIResponsesModel if endpoint.route == "responses" else OpenAIChatModel
    return model_class(name, provider=provider)


def _settings(order: dict[str, Any], key: str | None) -> ModelSettings:
    settings: dict[str, Any] = {"timeout": order["timeout"]}
    if (level := _LEVELS.get(order["effort"], order["effort"])) in (False, *_USUAL_LEVELS):
        settings["thinking"] = level
    if not key:
        from openai import omit

        settings["extra_headers"] = {"Authorization": omit}
    return cast(ModelSettings, settings)


def _as_tool(method: Callable[..., str], turns_left: Callable[[], int]) -> Tool[None]:
    @functools.wraps(method)
    def call(**arguments: Any) -> str:
        try:
            output = method(**arguments)
        # An exception would end the review, where the model can well try another path.
        except (RefusedError, OSError, ValueError, RuntimeError) as error:
            output = f"error: {error}"
        _say(type="tool", name=method.__name__, arguments=arguments, output=output)
        if turns_left() <= 1:
            output += "\n\n[The next turn is your last. Call no more tools, and give your answer.]"
        return output

    return Tool(call, max_retries=3)


def review(order: dict[str, Any], prompt: str) -> None:
    endpoint = Endpoint(*order["endpoint"])
    key = os.environ.get(endpoint.key_variable or "")
    if endpoint.key_variable and not key:
        message = f"{endpoint.key_variable} is not set in pidexd's environment"
        _say(type="error", message=message, **{"class": "auth-failed"})
        return
    tools, usage, turns = Tools(Path.cwd(), order["inputs"]), RunUsage(), order["max_turns"]
    by_name: dict[str, list[Callable[..., str]]] = {
        "read": [tools.read_file, tools.show_diff],
        "grep": [tools.search],
        "find": [tools.list_files],
        "ls": [tools.list_files],
    }
    methods = dict.fromkeys(method for name in order["tools"] for method in by_name.get(name, ()))
    agent = Agent(
        _model(endpoint, order["model"], key),
        instructions=_INSTRUCTIONS.format(turns=turns),
        tools=[_as_tool(method, lambda: turns - usage.requests) for method in methods],
        model_settings=_settings(order, key),
    )
    try:
        # Not streamed, because a stream that breaks off would pass for a whole answer.
        result = agent.run_sync(prompt, usage=usage, usage_limits=UsageLimits(request_limit=turns))
    except exceptions.OutputTokenLimitExceeded:
        _say(type="answer", text="", reason="length")
    except exceptions.UsageLimitExceeded:
        message = f"the model gave no answer within {turns} turns (api.max_turns)"
        _say(type="error", message=message, **{"class": "tooling-error"})
    except exceptions.AgentRunError as error:
        _say(type="error", **_failure(error))
    else:
        _say(type="answer", text=result.output, reason=result.response.finish_reason)


def _failure(error: exceptions.AgentRunError) -> dict[str, object]:
    kind = None
    if isinstance(error, exceptions.ModelTimeoutError):
        kind = "timeout"
    elif isinstance(error, exceptions.ModelConnectionError):
        kind = "provider-unavailable"
    return {
        "message": str(error),
        "class": kind,
        "status": getattr(error, "status_code", None),
        "retry_after": getattr(error, "retry_after", None),
    }


if __name__ == "__main__":
    if sys.argv[1] == "--load":
        # Imports all that a review would, and calls nothing.
        Agent(
            _model(Endpoint("http://unused.invalid", None, cast(Route, sys.argv[2])), "m", _NO_KEY)
        )
    else:
        review(json.loads(sys.argv[1]), sys.stdin.buffer.read().decode("utf-8", "replace"))
