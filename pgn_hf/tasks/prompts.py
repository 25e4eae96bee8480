"""What a model is told before a task's text: the checkpoint's own words, or else the table's. See docs/usage.md."""

from typing import Any

from transformers import PreTrainedModel

from ..modeling.backbones import backbone_config
from ..text.prompt import Prompt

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
        "answering": "{context}\n\nAnswer from the text above, in one or two sentences.\nQuestion: {question}",
        "citing": "{context}\n\nSummarize this.",
    },
}
"""By family and task. A model of any other family gets no prompt."""


def prompt_for(model: PreTrainedModel, task: str) -> str:
    if is_trained_here(model) or model.config.prefix:
        return model.config.prefix
    config = backbone_config(model)
    stored = (getattr(config, "prefix", None), stored_for(model, task).get("prefix"))
    own = next((prefix for prefix in stored if prefix and prefix.strip()), None)
    return own or PROMPTS.get(_family(model), {}).get(task, "")


def filled(template: str, context: str, question: str | None = None) -> Prompt:
    """What the template has no place for follows it, as `pgn-hf train` joins a question's and a context's columns."""
    fields = ["{context}"] if question is None else ["{question}", "{context}"]
    template += " ".join(field for field in fields if field not in template)
    return Prompt(context, *(side.replace("{question}", question or "") for side in template.split("{context}", 1)))


def is_trained_here(model: PreTrainedModel) -> bool:
    """`pgn-hf train` stores a target length. Such a model knows only the prefix it had there, even an empty one."""
    return model.config.max_target_length is not None


def stored_for(model: PreTrainedModel, task: str) -> dict[str, Any]:
    """What a stock checkpoint's config says of a task."""
    return (getattr(backbone_config(model), "task_specific_params", None) or {}).get(task, {})


def _family(model: PreTrainedModel) -> str:
    config = backbone_config(model)
    if not config.is_encoder_decoder:
        return "chat"
    # The first T5 has plain feed-forward layers. Those with gated ones know a task only once tuned on instructions.
    return "flan-t5" if config.model_type == "t5" and config.is_gated_act else config.model_type
