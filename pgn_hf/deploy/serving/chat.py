"""OpenAI's routes. A completion is a reply to a conversation, a cited answer from documents, or a schema's record."""

import json
import time
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from ...engine import turns
from ...inference.streaming import Stream
from ...tasks.prompts import starts_replies
from .batcher import Batcher
from .chat_protocol import ChatRequest
from .protocol import with_sampling
from .refusals import Refusal
from .service import Service
from .waiting import Send, outcome, streamed, submit

_USUAL_TOKENS, _MOST_TOKENS = 1024, 32_768
"""Of a reply. A small model that has no limit may loop until its context is full."""
_OF_PIPELINE = {"temperature", "top_p", "top_k", "repetition_penalty", "verbatim", "guard_names", "guard_quotes"}
_OF_ENGINE = ("int8", "tuned", "batch_size")


class _Choice(NamedTuple):
    content: str
    result: dict[str, Any]
    prompt_tokens: int
    completion_tokens: int
    is_cut: bool

    @property
    def fields(self) -> dict[str, Any]:
        """The message's others: its notes, and its citations or spans."""
        notes = [each | {"message": _reworded(each["message"])} for each in self.result["notes"]]
        return self.result | {"notes": notes}

    @property
    def finish_reason(self) -> str:
        return "length" if self.is_cut else "stop"


def add_chat(app: FastAPI, post: Callable[..., Any], service: Service, batcher: Batcher) -> None:
    model = {"id": service.model_name, "object": "model", "created": int(time.time()), "owned_by": "pgn-hf"}

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [model]}

    @app.get("/v1/models/{name:path}", include_in_schema=False)
    async def one_model(name: str) -> dict[str, Any]:
        if name != service.model_name:
            raise Refusal(404, f"This server's model is {service.model_name}.", "model", "model_not_found")
        return model

    @post("/v1/chat/completions")
    async def complete(query: ChatRequest, request: Request) -> Response:
        """With `documents`, the message has `citations`. With a JSON Schema, its content is a record of their text."""
        query.check()
        if service.name not in ("generate", "answer", query.task(bool(service.schema))):
            hint = "Give a `response_format` with a JSON Schema." if service.name == "extract" else "It doesn't chat."
            raise Refusal(400, f"{service.own_task} {hint}")
        if query.stream:
            return await streamed(batcher, request, partial(_send_chunks, service), query)
        (body,) = await outcome(submit(batcher, request, lambda _: [_completion(service, query)], [query]))
        return JSONResponse(body)


def _head(service: Service, kind: str) -> dict[str, Any]:
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": kind,
        "created": int(time.time()),
        "model": service.model_name,
    }


def _usage(choices: list[_Choice]) -> dict[str, int]:
    read, written = choices[0].prompt_tokens, sum(choice.completion_tokens for choice in choices)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _completion(service: Service, query: ChatRequest) -> dict[str, Any]:
    choices = [_choice(service, query, index) for index in range(query.n or 1)]
    listed = [
        {
            "index": index,
            "message": {"role": "assistant", "content": choice.content, "refusal": None, **choice.fields},
            "logprobs": None,
            "finish_reason": choice.finish_reason,
        }
        for index, choice in enumerate(choices)
    ]
    return _head(service, "chat.completion") | {"choices": listed, "usage": _usage(choices)}


def _send_chunks(service: Service, query: ChatRequest, send: Send) -> None:
    """A choice's last chunk has its `finish_reason`, and its message's other fields."""
    has_usage = query.stream_options and query.stream_options.include_usage
    head = _head(service, "chat.completion.chunk") | ({"usage": None} if has_usage else {})
    choices: list[_Choice] = []
    sent: Counter[int] = Counter()

    def send_piece(content: str, fields: dict[str, Any] | None = None, reason: str | None = None) -> None:
        index = len(choices)
        delta = ({} if index in sent else {"role": "assistant"}) | {"content": content} | (fields or {})
        sent[index] += len(content)
        send(head | {"choices": [{"index": index, "delta": delta, "logprobs": None, "finish_reason": reason}]})

    for index in range(query.n or 1):
        choice = _choice(service, query, index, send_piece)
        if rest := choice.content[sent[index] :]:
            send_piece(rest)
        send_piece("", choice.fields, choice.finish_reason)
        choices.append(choice)
    if has_usage:
        send(head | {"choices": [], "usage": _usage(choices)})
    send("[DONE]")


def _choice(service: Service, query: ChatRequest, index: int, send: Callable[[str], object] | None = None) -> _Choice:
    if (task := query.task(bool(service.schema))) == "extract":
        return _record(service, query)
    if query.history and not service.is_chat:
        raise Refusal(400, "This model is no chat model, and reads one text. Send only the user's message.", "messages")
    pipeline, text = service.pipeline_for(task), query.messages[-1].content
    stream = Stream(query.stop or (), send)
    with service.call(_options(service, query, task, index) | {"reply_stream": stream}) as options:
        if task == "answer":
            result = pipeline(text, documents=query.documents, history=query.history, **options)
        else:
            settings = pipeline.settings(**options)
            length = pipeline.generator.length(replace(settings.prompt(text), history=query.history))
            if length > settings.max_source_length:
                cause = f"The messages have {length:,} tokens, and the model reads {settings.max_source_length:,}."
                raise Refusal(400, f"{cause} Shorten them.", "messages", "context_length_exceeded")
            messages = [{"role": role, "content": content} for role, content in (*query.history, ("user", text))]
            (result,) = pipeline(messages if query.history else text, **options)
    output = stream.output
    content = result.pop("answer_text" if task == "answer" else "generated_text")
    spaces, _ = output.stop or ("", "")
    return _Choice(content + spaces, result, len(output.source_ids), len(output.ids[1:]), output.has_note("output_cut"))


def _record(service: Service, query: ChatRequest) -> _Choice:
    """Of the one document, or else of the last message. The schema's descriptions take the place of instructions."""
    if (schema := (query.response_format and query.response_format.record_schema) or service.schema) is None:
        cause = "JSON here is a record of the text's own values, so it needs a schema. Use the type `json_schema`."
        raise Refusal(400, cause, "response_format")
    text, *others = query.documents or [query.messages[-1].content]
    if others:
        raise Refusal(400, "A record comes from one text. Give one document, or join them.", "documents")
    service.check_schema(schema)
    before = turns.count()
    # Another task's guards, sampling and lengths would spoil a record.
    own = {name: value for name, value in service.options.items() if service.name == "extract" or name in _OF_ENGINE}
    (result,) = service.pipeline_for("extract").stream([text], **own | {"schema": schema} | _length(service, query))
    used = turns.count() - before
    content = json.dumps(result.pop("record"), ensure_ascii=False)
    cuts = [each["message"] for each in result["notes"] if each["kind"] == "output_cut"]
    # A client takes any other content to fit its schema, and raises where it doesn't.
    if missing := [each["message"] for each in result["notes"] if each["kind"] == "missing"]:
        result["refusal"] = " ".join([*missing, *map(_reworded, cuts)])
    return _Choice(content, result, used["prompt_tokens"], used["completion_tokens"], bool(cuts))


def _reworded(message: str) -> str:
    """With this protocol's name for the length limit."""
    return message.replace("Raise max_new_tokens", "Raise max_tokens")


def _length(service: Service, query: ChatRequest, usual: int | None = None) -> dict[str, int]:
    """Clients often ask for more than a small model's context has, and mean only a limit."""
    tokens = query.max_completion_tokens or query.max_tokens or usual
    most = service.pipeline.model.sizes.target_positions or _MOST_TOKENS
    return {"max_new_tokens": min(tokens, most)} if tokens else {}


def _options(service: Service, query: ChatRequest, task: str, index: int) -> dict[str, Any]:
    """By default a stock model's conversation is sampled, as in OpenAI's API. A task decodes as it does elsewhere."""
    options = query.model_dump(include=_OF_PIPELINE, exclude_none=True)
    converses = task == "generate" and starts_replies(service.pipeline.model)
    samples = converses and service.options.keys().isdisjoint(("do_sample", "num_beams"))
    options = with_sampling(options, samples or "temperature" in options)
    options |= _length(service, query, _USUAL_TOKENS if converses and "max_new_tokens" not in service.options else None)
    if query.seed is not None:
        options["seed"] = (query.seed + index) % 2**32
    if query.frequency_penalty or query.presence_penalty:
        options["logits_processor"] = [Penalties(query.frequency_penalty or 0, query.presence_penalty or 0)]
    return options


@dataclass
class Penalties:
    """OpenAI's, which Transformers lacks: a token loses `frequency` for each use so far, and `presence` once."""

    frequency: float
    presence: float

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        written = input_ids[:, 1:]
        counts = torch.zeros_like(scores).scatter_add_(1, written, torch.ones_like(written, dtype=scores.dtype))
        return scores - self.frequency * counts - self.presence * (counts > 0)
