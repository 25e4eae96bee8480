"""A request for a chat completion, as OpenAI's API defines it, and with `documents`."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, ConfigDict, Field

from ...text.messages import Turns
from .limits import MAX_TEXTS
from .protocol import Beams, JsonObject, Penalty, Share, Stops, Text, TopK
from .refusals import Refusal

_IDLE = {
    *("user", "metadata", "safety_identifier", "service_tier", "prediction", "parallel_tool_calls"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
}
"""No value of these changes a reply."""
_UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("tools", "functions", "logit_bias"), ([], {})),
    **dict.fromkeys(("tool_choice", "function_call"), ("none", "auto")),
    **dict.fromkeys(("logprobs", "top_logprobs", "store"), (False,)),
    "modalities": (["text"],),
    "reasoning_effort": ("none",),
}
"""With the values that ask for nothing."""


def _joined(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise ValueError('This model reads only text. Give a string, or parts such as {"type": "text", "text": ...}')
    return "\n".join(part["text"] for part in content)


class _Open(BaseModel):
    """Clients send replies back as history, with all their fields."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class ChatMessage(_Open):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[Text, BeforeValidator(_joined)]
    tool_calls: list[Any] | None = Field(None, max_length=0)


class ResponseFormat(_Open):
    type: Literal["text", "json_schema", "json_object"]
    # InferenceClient turns a `json_schema` into a `json_object` with a `value`.
    record_schema: JsonObject | None = Field(
        None, validation_alias=AliasChoices(AliasPath("json_schema", "schema"), "value", "schema")
    )


class StreamOptions(_Open):
    include_usage: bool | None = None


class ChatRequest(_Open, extra="allow"):
    messages: list[ChatMessage] = Field(min_length=1)
    model: str | None = Field(None, description="Any name will do: a server has one model.")
    documents: (
        list[Annotated[Text, BeforeValidator(lambda each: each.get("text") if isinstance(each, dict) else each)]] | None
    ) = Field(None, max_length=MAX_TEXTS, description="Texts, or objects with a `text`. The reply cites them.")
    response_format: ResponseFormat | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    n: Beams | None = None
    stop: Annotated[Stops | None, BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop)] = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    seed: int | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: Share | None = None
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    top_k: TopK | None = None
    repetition_penalty: Penalty | None = None
    verbatim: bool | None = None
    guard_names: bool | None = None
    guard_quotes: bool | None = None

    def check(self) -> None:
        for name, value in (self.model_extra or {}).items():
            if not (value is None or name in _IDLE or value in _UNSUPPORTED.get(name, ())):
                cause = f"This server doesn't support `{name:.60}`. Leave it out."
                raise Refusal(400, cause, name[:60], "unsupported_parameter")
        if (last := self.messages[-1]).role != "user" or not last.content.strip():
            raise Refusal(400, "The last message must be the user's, and have some text.", "messages")

    def task(self, has_schema: bool) -> str:
        """On a server that has a schema of its own, a request needs no `response_format` for a record."""
        if self.response_format.type != "text" if self.response_format else has_schema:
            return "extract"
        return "generate" if self.documents is None else "answer"

    @property
    def history(self) -> Turns:
        """Chat templates know a developer's message as the system's."""
        return tuple((each.role.replace("developer", "system"), each.content) for each in self.messages[:-1])
