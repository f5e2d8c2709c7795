"""The built-in reviewer's process: a prompt on stdin, and JSON events on stdout."""

import functools
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from pydantic_ai import Agent, ModelSettings, RunUsage, Tool, ToolOutput, UsageLimits, exceptions
from pydantic_ai.models import Model
from pydantic_ai.providers import infer_provider_class

from pidexd.core.startup import imports_without_gc
from pidexd.runners.api.endpoints import Endpoint, Route
from pidexd.runners.api.review import Review, as_text, check_review
from pidexd.runners.api.tools import RefusedError, ReviewerTools
from pidexd.runners.launching import CHECKER_VARIABLE

_INSTRUCTIONS = (
    "You have no shell. You have {turns} turns, and may call several tools in one. Paths start at "
    "the project's root."
)
# Without a key of ours, a provider's library would send the one in its usual variable.
_NO_KEY = "no-key"
_CHANGING = ("edit_file", "write_file", "delete_file")
_LEVELS = {"off": False, "none": False, "max": "xhigh"}
_USUAL_LEVELS = ("minimal", "low", "medium", "high", "xhigh")


def _say(**event: object) -> None:
    # In one write, since tools run in threads.
    sys.stdout.write(json.dumps(event, default=dict) + "\n")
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
        from google.genai.types import HttpRetryOptions
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        # The other libraries try a call three times without being told to.
        retries = HttpRetryOptions(attempts=3)
        google = GoogleProvider(base_url=endpoint.address, api_key=key or "", retry_options=retries)
        return GoogleModel(name, provider=google)
    from pydantic_ai.models.openai import OpenAIResponsesModel

    from pidexd.runners.api.chat import chat_model

    provider_class: Any = infer_provider_class(endpoint.dialect)
    provider = provider_class(base_url=endpoint.address, api_key=key or _NO_KEY)
    if endpoint.route == "responses":
        return OpenAIResponsesModel(name, provider=provider)
    return chat_model(name, provider)


def _settings(order: dict[str, Any], key: str | None) -> ModelSettings:
    settings: dict[str, Any] = {"timeout": order["timeout"]}
    if (level := _LEVELS.get(order["effort"], order["effort"])) in (False, *_USUAL_LEVELS):
        settings["thinking"] = level
    if not key:
        from openai import omit

        settings["extra_headers"] = {"Authorization": omit}
    if Endpoint(*order["endpoint"]).dialect == "openrouter":
        # For a model with a small context, OpenRouter would drop the middle of the prompt.
        settings["extra_body"] = {"plugins": [{"id": "context-compression", "enabled": False}]}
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
            output += "\n\n[The next turn is your last. Give your answer in it.]"
        return output

    # Two edits of one file at the same moment would lose one of them.
    return Tool(call, max_retries=3, sequential=method.__name__ in _CHANGING)


def _name_socks_version() -> None:
    """Desktops write `socks://`, which the HTTP client refuses even if it would not use it."""
    for name, value in os.environ.items():
        if name.lower().endswith("_proxy") and value.startswith("socks://"):
            os.environ[name] = value.replace("socks", "socks5", 1)


def review(order: dict[str, Any], prompt: str) -> None:
    endpoint = Endpoint(*order["endpoint"])
    key = os.environ.get(endpoint.key_variable or "")
    if endpoint.key_variable and not key:
        message = f"{endpoint.key_variable} is not set in pidexd's environment"
        _say(type="error", message=message, **{"class": "auth-failed"})
        return
    _name_socks_version()
    tools, usage, turns = ReviewerTools(Path.cwd(), order["inputs"]), RunUsage(), order["max_turns"]
    by_name: dict[str, list[Callable[..., str]]] = {
        "read": [tools.read_file, tools.show_diff],
        "grep": [tools.search],
        "find": [tools.list_files],
        "ls": [tools.list_files],
        "edit": [tools.edit_file],
        "write": [tools.write_file, tools.delete_file],
    }
    methods = dict.fromkeys(method for name in order["tools"] for method in by_name.get(name, ()))
    # Plain text stays allowed, since not every model can be forced to call a tool.
    outputs: list[Any] = [str]
    if CHECKER_VARIABLE in os.environ:
        methods[check_review] = None
        outputs.append(ToolOutput(Review, name="give_review", max_retries=3))
    try:
        with imports_without_gc():
            model = _model(endpoint, order["model"], key)
    except ValueError as error:
        message = f"the address of the provider or of a proxy cannot be used: {error}"
        _say(type="error", message=message, **{"class": "tooling-error"})
        return
    agent = Agent(
        model,
        output_type=outputs,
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
    except exceptions.FallbackExceptionGroup as errors:
        _say(type="error", **_failure(errors.exceptions[-1]))
    else:
        _say_answer(result.output, result.response.finish_reason)


def _say_answer(output: Review | str, reason: str | None) -> None:
    if isinstance(output, str):
        _say(type="answer", text=output, reason=reason)
        return
    if reason == "tool_call":
        # The call of the output tool is the answer's proper end.
        reason = "stop"
    _say(type="answer", text=as_text(output), reason=reason)


def _failure(error: BaseException) -> dict[str, object]:
    kind = None
    if isinstance(error, exceptions.ModelTimeoutError):
        kind = "timeout"
    elif isinstance(error, exceptions.ModelConnectionError):
        kind = "provider-unavailable"
    elif isinstance(error, exceptions.ModelContextWindowExceededError):
        kind = "tooling-error"
    return {
        "message": str(error),
        "class": kind,
        "status": getattr(error, "status_code", None),
        "retry_after": getattr(error, "retry_after", None),
    }


def main() -> None:
    if sys.argv[1] == "--load":
        # Imports all that a review would, and calls nothing.
        Agent(
            _model(Endpoint("http://unused.invalid", None, cast(Route, sys.argv[2])), "m", _NO_KEY)
        )
    else:
        review(json.loads(sys.argv[1]), sys.stdin.buffer.read().decode("utf-8", "replace"))
