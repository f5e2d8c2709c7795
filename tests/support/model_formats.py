"""The four wire formats in which the scripted provider can give a step."""

import json
import os


def _call_id():
    return f"call_{os.urandom(4).hex()}"


def _ending(step, *, tool, limit, usual):
    if step.get("cut") == "limit":
        return limit
    return step.get("finish") or (tool if "tool" in step else usual)


class Chat:
    """OpenAI's chat completions."""

    usage = {"prompt_tokens": 4321, "completion_tokens": 8765, "total_tokens": 13086}

    def tool_results(self, body):
        return sum(turn.get("role") == "tool" for turn in body["messages"])

    def error(self, status, error):
        return {"error": error}

    def whole(self, step, model):
        message = {"role": "assistant", "content": step.get("text")}
        if "tool" in step:
            function = {"name": step["tool"], "arguments": json.dumps(step["args"])}
            call = {"index": 0, "id": _call_id(), "type": "function", "function": function}
            message["tool_calls"] = [call]
        finish = _ending(step, tool="tool_calls", limit="length", usual="stop")
        choice = {"index": 0, "message": message, "finish_reason": finish}
        head = {"id": "chat", "object": "chat.completion", "created": 1, "model": model}
        if "read" in step:
            written = len(step.get("text", "call").split())
            usage = {"prompt_tokens": step["read"], "completion_tokens": written}
            usage["total_tokens"] = step["read"] + written
            return {**head, "system_fingerprint": "fp_ollama", "choices": [choice], "usage": usage}
        return {**head, "provider": "mock", "choices": [choice], "usage": self.usage}

    def events(self, step, model):
        choice = self.whole(step, model)["choices"][0]
        chunk = {"id": "chat", "object": "chat.completion.chunk", "model": model}
        yield {**chunk, "choices": [{"index": 0, "delta": choice.pop("message")}]}
        if step.get("cut") != "stream":
            yield {**chunk, "choices": [{**choice, "delta": {}}], "usage": self.usage}
            yield "[DONE]"


class Responses(Chat):
    """OpenAI's responses."""

    usage = {"input_tokens": 4321, "output_tokens": 8765, "total_tokens": 13086}

    def tool_results(self, body):
        return sum(turn.get("type", "").endswith("_output") for turn in body["input"])

    def whole(self, step, model):
        if "code" in step:
            item = {"type": "custom_tool_call", "call_id": _call_id()}
            item |= {"name": "exec", "input": step["code"]}
        elif "tool" in step:
            item = {"type": "function_call", "call_id": _call_id()}
            item |= {"name": step["tool"], "arguments": json.dumps(step["args"])}
        else:
            content = [{"type": "output_text", "text": step["text"], "annotations": []}]
            item = {"type": "message", "role": "assistant", "id": "message", "content": content}
        response = {"id": "response", "created_at": 1, "model": model, "status": "completed"}
        if step.get("cut") == "limit":
            response["status"] = "incomplete"
            response["incomplete_details"] = {"reason": "max_output_tokens"}
        return {**response, "output": [item], "usage": self.usage}

    def events(self, step, model):
        response = self.whole(step, model)
        yield {"type": "response.created", "response": {"id": "response"}}
        item = response.pop("output")[0]
        yield {"type": "response.output_item.done", "output_index": 0, "item": item}
        if step.get("cut") != "stream":
            yield {"type": f"response.{response['status']}", "response": response}


class Messages:
    """Anthropic's messages."""

    def tool_results(self, body):
        parts = (p for turn in body["messages"] for p in turn["content"] if isinstance(p, dict))
        return sum(part["type"] == "tool_result" for part in parts)

    def error(self, status, error):
        return {"type": "error", "error": {"type": "error", **error}}

    def whole(self, step, model):
        if "tool" in step:
            block = {"type": "tool_use", "id": _call_id(), "name": step["tool"]}
            block["input"] = step["args"]
        else:
            block = {"type": "text", "text": step["text"]}
        stop = _ending(step, tool="tool_use", limit="max_tokens", usual="end_turn")
        head = {"id": _call_id(), "type": "message", "role": "assistant", "model": model}
        usage = {"input_tokens": 4321, "output_tokens": 8765}
        return {**head, "content": [block], "stop_reason": stop, "usage": usage}

    def events(self, step, model):
        message = self.whole(step, model)
        block = message["content"][0]
        if "tool" in step:
            start = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step["args"])}
        else:
            start, delta = {**block, "text": ""}, {"type": "text_delta", "text": step["text"]}
        yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
        yield {"type": "content_block_start", "index": 0, "content_block": start}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        if step.get("cut") != "stream":
            yield {"type": "content_block_stop", "index": 0}
            ending = {"stop_reason": message["stop_reason"]}
            yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
            yield {"type": "message_stop"}


class Gemini:
    """Google's generateContent."""

    def tool_results(self, body):
        parts = (part for turn in body["contents"] for part in turn["parts"])
        return sum("functionResponse" in part for part in parts)

    def error(self, status, error):
        return {"error": {"code": status, **error}}

    def whole(self, step, model):
        if "tool" in step:
            part = {"functionCall": {"name": step["tool"], "args": step["args"]}}
        else:
            part = {"text": step["text"]}
        candidate = {"index": 0, "content": {"role": "model", "parts": [part]}}
        if step.get("cut") != "stream":
            candidate["finishReason"] = _ending(step, tool="STOP", limit="MAX_TOKENS", usual="STOP")
        usage = {"promptTokenCount": 4321, "candidatesTokenCount": 8765, "totalTokenCount": 13086}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}

    def events(self, step, model):
        yield self.whole(step, model)


class CodeAssist(Gemini):
    """The same in an envelope, as served to those who log in with a Google account."""

    def tool_results(self, body):
        return super().tool_results(body["request"])

    def whole(self, step, model):
        return {"response": super().whole(step, model)}


def format_for(route):
    if route.lower().endswith("generatecontent"):
        return CodeAssist() if "/v1internal:" in route else Gemini()
    by_name = {"completions": Chat(), "responses": Responses(), "messages": Messages()}
    return by_name.get(route.rpartition("/")[2])
