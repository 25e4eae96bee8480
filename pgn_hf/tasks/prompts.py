"""What a model is told of a task: the checkpoint's own words, or else the table's. See docs/usage.md."""

from dataclasses import replace
from typing import Any

from transformers import PreTrainedModel

from ..inference.settings import Settings
from ..modeling.backbones import backbone_config

PROMPTS = {
    "t5": {
        "summarization": "summarize: ",
        "extraction": "question: {question} context: {context}",
        "answering": "question: {question} context: {context}",
        "citing": "summarize: ",
    },
    "flan-t5": {
        "summarization": "summarize: ",
        "extraction": '{context}\n{question} (If the question is unanswerable, say "unanswerable")',
        "answering": "{context}\n{question}",
        "citing": "summarize: ",
    },
    "chat": {
        "summarization": "<text>{context}</text>\n\nSummarize the text in one or two sentences.",
        "extraction": (
            "{context}\n\nExtract the shortest span of the text that answers the question. "
            'If there is none, say "unanswerable".\nQuestion: {question}'
        ),
        "answering": 'Read this text:\n"""\n{context}\n"""\n\n{question}',
        "citing": "{context}\n\nSummarize this.",
    },
}
"""By family and task. A model of any other family gets no prompt."""


def prompt_for(model: PreTrainedModel, task: str) -> str:
    prefix = getattr(model.config, "prefix", None) or ""
    if is_trained_here(model) and task in ("extraction", "answering") and "{question}" not in prefix:
        # In training, the question was the start of the source.
        return prefix.replace("{context}", "{question} {context}", 1)
    if is_trained_here(model) or prefix:
        return prefix
    config = backbone_config(model)
    stored = (getattr(config, "prefix", None), stored_for(model, task).get("prefix"))
    own = next((each for each in stored if each and each.strip()), None)
    return own or PROMPTS.get(_family(model), {}).get(task, "")


def starts_replies(model: PreTrainedModel) -> bool:
    """Whether tasks start the model's replies for it. One that was trained here knows to write the result alone."""
    return not (model.config.is_encoder_decoder or is_trained_here(model))


def tagged(model: PreTrainedModel, settings: Settings, name: str, *closings: str) -> Settings:
    """A reply that starts with an opening tag has no room for a preamble, and shows where its result ends.

    Quotation marks would do less well, because a text has its own.
    """
    if not starts_replies(model):
        return settings
    return replace(settings, reply=f"<{name}>", closings=(f"</{name}", "</", *closings))


def greedy(model: PreTrainedModel) -> dict[str, Any]:
    """A chat model's generation config is for conversation. Its sampling and penalties would keep it from copying."""
    if not starts_replies(model):
        return {} if model.config.is_encoder_decoder else {"do_sample": False}
    return {"do_sample": False, "num_beams": 1, "repetition_penalty": None, "no_repeat_ngram_size": None}


def is_trained_here(model: PreTrainedModel) -> bool:
    """`pgn-hf train` stores a target length. Such a model knows only the prefix it had there, even an empty one."""
    return getattr(model.config, "max_target_length", None) is not None


def stored_for(model: PreTrainedModel, task: str) -> dict[str, Any]:
    """What a stock checkpoint's config says of a task."""
    return (getattr(backbone_config(model), "task_specific_params", None) or {}).get(task, {})


def _family(model: PreTrainedModel) -> str:
    config = backbone_config(model)
    if not config.is_encoder_decoder:
        return "chat"
    # The first T5 has plain feed-forward layers. Those with gated ones know a task only once tuned on instructions.
    return "flan-t5" if config.model_type == "t5" and config.is_gated_act else config.model_type
