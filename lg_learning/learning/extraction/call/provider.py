"""One request to a chat model, and its answer as JSON. Importing this imports LangChain."""

import json
from dataclasses import dataclass
from inspect import signature
from typing import Any

import regex
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.utils.json import parse_partial_json

from lg_learning.errors import ConfigurationError, ExtractionError
from lg_learning.learning.extraction.call.prompt import Request

TAG = "lg_learning"
_JSON_START = regex.compile(r'\{\s*["}]|\[\s*[\]{"]')
_CUT_SHORT = ("length", "max_tokens", "MAX_TOKENS", "incomplete")


@dataclass(frozen=True)
class Answer:
    value: Any
    cut: bool = False


def build_model(
    name: str, *, timeout: float, provider: str | None = None, base_url: str | None = None
) -> Any:
    """A chat model that leaves retries to us, so that each of our calls is one of the provider's."""
    from langchain.chat_models import init_chat_model

    options: dict[str, Any] = {"base_url": base_url} if base_url else {}
    try:
        return init_chat_model(name, model_provider=provider, max_retries=0, timeout=timeout, **options)
    except Exception as error:
        raise ConfigurationError(f"The model {name!r} cannot be set up: {error}") from error


class Exchange(BaseCallbackHandler):
    """Also listens to its own call: `include_raw` would need a thread pool, which is closed during exit."""

    run_inline = True

    def __init__(self, model: BaseChatModel, request: Request, method: str | None) -> None:
        self.structured = _structured(model, request, method)
        self._model = model
        self.messages = request.messages(with_schema=self.structured is None or method == "json_mode")
        self._reply: AIMessage | None = None

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        message = getattr(next(iter(response.generations[0]), None), "message", None)
        self._reply = message if isinstance(message, AIMessage) else None

    @property
    def tokens(self) -> tuple[int, int]:
        """In and out. Where the provider does not say, four characters count as a token."""
        if self._reply is None:
            return 0, 0
        if usage := self._reply.usage_metadata:
            return usage["input_tokens"], usage["output_tokens"]
        sent = sum(len(text) for _, text in self.messages)
        return sent // 4, (len(self._reply.text) + len(str(self._reply.tool_calls))) // 4

    def run(self) -> Answer:
        config = RunnableConfig(tags=[TAG], callbacks=[self], run_name=TAG)
        try:
            parsed = (self.structured or self._model).invoke(self.messages, config)
        except OutputParserException:
            parsed = None
        except Exception as error:
            self._reply = _cut_reply(error)
            if self._reply is None:
                raise
            parsed = None
        reply = parsed if isinstance(parsed, AIMessage) else self._reply
        if reply is None and isinstance(parsed, dict | list | str):
            return _from_text(parsed) if isinstance(parsed, str) else Answer(parsed)
        if reply is None:
            raise ExtractionError("The learner's model gave no answer.")
        reasons = (reply.response_metadata.get(name) for name in ("finish_reason", "stop_reason", "status"))
        cut = any(reason in _CUT_SHORT for reason in reasons)
        if reply.tool_calls:
            return Answer(reply.tool_calls[0]["args"], cut)
        return _from_text(next((call["args"] or "" for call in reply.invalid_tool_calls), str(reply.text)))


def _structured(model: BaseChatModel, request: Request, method: str | None) -> Runnable[Any, Any] | None:
    if method == "prompt" or not hasattr(model, "with_structured_output"):
        return None
    options: dict[str, Any] = {"method": method} if method else {}
    if method != "json_mode" and "strict" in signature(model.with_structured_output).parameters:
        options["strict"] = True
    try:
        return model.with_structured_output(request.form.schema, **options)
    except NotImplementedError:
        return None


def _cut_reply(error: Exception) -> AIMessage | None:
    """OpenAI's client raises when an answer runs out of tokens, with what there is of it."""
    completion: Any = getattr(error, "completion", None)
    if completion is None:
        return None
    reply = AIMessage(completion.choices[0].message.content or "")
    if usage := completion.usage:
        counts = (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens)
        reply.usage_metadata = {
            "input_tokens": counts[0],
            "output_tokens": counts[1],
            "total_tokens": counts[2],
        }
    return reply


def _from_text(text: str) -> Answer:
    """The JSON in an answer. LangChain would read an unfinished one as if it were whole."""
    answer = text.rpartition("</think>")[2]
    if "<think>" not in answer and (start := _JSON_START.search(answer)):
        body = answer[start.start() :]
        try:
            return Answer(json.JSONDecoder(strict=False).raw_decode(body)[0])
        except (ValueError, RecursionError):
            try:
                if (partial := parse_partial_json(body)) is not None:
                    return Answer(partial, cut=True)
            except (ValueError, RecursionError):
                pass
    # The answer itself stays out of the message, which is logged and stored.
    raise ExtractionError(f"The learner's answer ({len(text):,} characters) holds no JSON that can be read.")
