"""Models on OpenAI's chat route, and what two kinds of server there need."""

from dataclasses import replace
from typing import Any

from openai.types.chat import ChatCompletion
from pydantic_ai import ModelMessage, ModelRequest, ModelResponse, ModelSettings, UserPromptPart
from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.profiles.openai import OpenAIModelProfile

_NO_SUCH_ROUTE = (404, 405)
_CUT = (
    "the review does not fit Ollama's context, so Ollama cut it: the model read {tokens:,} tokens. "
    "Start Ollama with a larger one, such as OLLAMA_CONTEXT_LENGTH=64000"
)


def chat_model(name: str, provider: Any) -> Model:
    model = _UncutModel(name, provider=provider)
    if not model.profile.get("openai_chat_function_tools_require_reasoning_off"):
        return model
    # OpenAI gives such a model tools only on the responses route. A gateway that lacks that route
    # can serve the model only by translating.
    translated = OpenAIModelProfile(openai_chat_function_tools_require_reasoning_off=False)
    return FallbackModel(
        OpenAIResponsesModel(name, provider=provider),
        _UncutModel(name, provider=provider, profile=translated),
        fallback_on=lambda error: getattr(error, "status_code", None) in _NO_SUCH_ROUTE,
    )


class _UncutModel(OpenAIChatModel):
    """Refuses an answer for which Ollama read only a part of the conversation.

    Ollama drops the oldest messages, or cuts the prompt, to fit its context. On this route it
    neither says so nor can be told not to. It does count the tokens that it read, so the call is
    made again, for one token, with the prompt padded by the answer's length. The count grows by
    that much only if the prompt was read to its end and the answer had room.
    """

    def _process_provider_details(self, response: ChatCompletion) -> dict[str, Any]:
        details = super()._process_provider_details(response) or {}
        return details | {"is_ollama": response.system_fingerprint == "fp_ollama"}

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        response = await super().request(messages, model_settings, model_request_parameters)
        first, *later = messages
        called = {call.tool_name for call in response.tool_calls}
        endings = {tool.name for tool in model_request_parameters.output_tools}
        goes_on = bool(called) and called.isdisjoint(endings)
        # The last call is the longest, so it decides. The first is checked so as to fail early.
        if (later and goes_on) or not (response.provider_details or {})["is_ollama"]:
            return response
        prompt = first.parts[-1]
        assert isinstance(first, ModelRequest) and isinstance(prompt, UserPromptPart)
        read, written = response.usage.input_tokens, response.usage.output_tokens
        padded = UserPromptPart(str(prompt.content) + " x" * (written + 4))
        again = await super().request(
            [replace(first, parts=[*first.parts[:-1], padded]), *later],
            # Behind another provider's name, the setting would go by one that Ollama ignores.
            {**(model_settings or {}), "extra_body": {"max_tokens": 1}},
            model_request_parameters,
        )
        if again.usage.input_tokens <= read + written:
            raise ModelContextWindowExceededError(self.model_name, _CUT.format(tokens=read))
        return response
