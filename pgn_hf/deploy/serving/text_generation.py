"""What Text Generation Inference adds to the task `generate`: stop strings, details and a stream."""

from collections.abc import Callable, Mapping
from typing import Any

from ...inference.streaming import Stream
from ...output import Output
from .service import Service
from .waiting import Send


def generated(
    service: Service, asked: Mapping[str, Any], texts: list[str], send: Callable[[str], object] | None = None
) -> list[Any]:
    options = dict(asked)
    stops, has_details = options.pop("stop", None) or (), options.pop("details", False)
    has_several = options.get("num_return_sequences", 1) > 1
    if has_several and (stops or has_details or send):
        raise ValueError("`stop`, `details` and `stream` are for one sequence. Leave out `num_return_sequences`.")
    # A chat model's reply to one text must equal the one that would be streamed.
    if not (stops or has_details or send or (service.is_chat and len(texts) == 1 and not has_several)):
        return service.results(options, texts)
    results = []
    for text in texts:
        stream = Stream(stops, send)
        (result,) = service.results(options | {"reply_stream": stream}, [text])
        result["generated_text"] += "".join(stream.output.stop or ())  # This protocol's text keeps its stop string.
        details = _details(service, stream.output, options.get("seed")) if has_details else None
        results.append(result | ({"details": details} if details else {}))
    return results


def send_generated(service: Service, asked: Mapping[str, Any], text: str, send: Send) -> None:
    """An event's token is a piece of settled text, which may have several of the model's tokens, and so has no id."""
    pieces: list[str] = []

    def send_piece(piece: str, **more: Any) -> None:
        pieces.append(piece)
        token = {"id": None, "text": piece, "logprob": None, "special": False}
        send({"index": len(pieces), "token": token, "generated_text": None, "details": None} | more)

    (result,) = generated(service, asked, [text], send_piece)
    send_piece(result["generated_text"][sum(map(len, pieces)) :], **result)


def _details(service: Service, output: Output, seed: int | None) -> dict[str, Any]:
    tokenizer, ids = service.pipeline.tokenizer, output.ids[1:]
    scores = service.pipeline.generator.token_log_probabilities([output])[0] if ids else []
    tokens = [
        {
            "id": id_,
            "text": tokenizer.decode([id_], source_oovs=output.oov_map),
            "logprob": score,
            "special": id_ in tokenizer.all_special_ids,
        }
        for id_, score in zip(ids, scores, strict=True)
    ]
    return {
        "finish_reason": "stop_sequence" if output.stop else "length" if output.has_note("output_cut") else "eos_token",
        "generated_tokens": len(ids),
        "input_length": len(output.source_ids),
        "seed": seed,
        "prefill": [],
        "tokens": tokens,
    }
