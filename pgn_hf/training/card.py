"""A run's model card, filled from its facts. The prose is in card.md.jinja."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData
from yaml import YAMLError

from ..modeling.backbones import backbone_config
from ..tasks.base import TaskPipeline
from ..text.prompt import Prompt
from .arguments import flag
from .examples import prompt_of
from .hub import HubRepo
from .row_statistics import scored_words

METRIC_NAMES = {
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rougeL": "ROUGE-L",
    "rougeLsum": "ROUGE-Lsum",
    "bleu": "BLEU",
    "chrf": "chrF",
    "exact_match": "Exact match",
    "oov_recall": "OOV recall",
    "perplexity": "Perplexity",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}
_GOING_ON = 20
"""How many tokens the example of a language model writes."""
_EXAMPLE = "Zoë Nowak moved from Łódź to Kyoto in 2019."


@dataclass
class CardArguments:
    _argument_group_name = "model card"

    card_example: str | None = flag("the source in the card's usage example (default: a built-in text)")
    card_data_name: str | None = flag("what the card calls the data, with its credit (default: its public name)")
    metadata: dict[str, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        for name, text in self.flags().items():
            if not text.strip():
                raise ValueError(f"`{name}` is empty. Give it a text, or leave it out.")

    def flags(self) -> dict[str, str]:
        return {name: text for name, text in vars(self).items() if isinstance(text, str)}

    def go_on_from(self, flags: dict[str, str], path: Path, overwrite: bool) -> None:
        """Keep a resumed run's flags, and the metadata that its user added to the card at `path`."""
        vars(self).update(flags | self.flags())
        if not path.is_file():
            return
        try:
            card = ModelCard.load(path)
        except (ValueError, YAMLError) as error:
            raise ValueError(f"Cannot read the metadata of {path}. Fix it: {error}") from None
        self.metadata = card.data.to_dict()
        if not (overwrite or card.text.rstrip().endswith(_checksum(card.text.rpartition("<!--")[0]))):
            raise FileExistsError(
                f"The text of {path} has been edited, and a resumed run writes it anew. "
                "Move it away, or give `overwrite_output_dir`."
            )


def build_card(
    name: str,
    facts: dict[str, Any],
    pipe: TaskPipeline,
    arguments: CardArguments,
    repo: HubRepo | None = None,
) -> ModelCard:
    """The card of the model in `pipe`, which is run on an example. `facts` are those of training_run.json."""
    data_name = arguments.card_data_name
    name = _one_line(name if repo is None else repo.repo_id.rpartition("/")[2])
    scores, validation = facts["scores"], facts["data"]["validation"]
    metrics = {metric: title for metric, title in METRIC_NAMES.items() if scores.get(metric) is not None}
    config, is_plain = pipe.model.config, "perplexity" in scores
    task = "text2text-generation" if config.is_encoder_decoder else "text-generation"
    on_hub = [split["dataset"] for split in facts["data"].values() if "dataset" in split]
    results = [
        EvalResult(
            task_type=task,
            # The Hub wants an id here, which a user's own file doesn't have.
            dataset_type=validation.get("dataset", "custom"),
            dataset_name=_one_line(data_name or validation.get("dataset", "Unnamed data")),
            dataset_config=validation.get("config"),
            dataset_split="held-out" if validation.get("held_out") else validation.get("split", "validation"),
            metric_type=metric,
            metric_name=title,
            metric_value=scores[metric],
        )
        for metric, title in metrics.items()
    ]
    metadata = ModelCardData(
        library_name="transformers",
        base_model=facts["base_model"] if facts["base_model_on_hub"] else None,
        datasets=list(dict.fromkeys(on_hub)) or None,
        tags=[task, "pgn_hf", *(["pointer-generator"] if facts["copy_head"] else [])],
        model_name=name,
        eval_results=results,
    )
    for key, value in arguments.metadata.items():
        if key != "model-index" and (metadata.get(key) is None or key == "tags"):
            metadata[key] = value
    backbone_tokenizer, generation = pipe.tokenizer.backbone_tokenizer, pipe.model.generation_config
    packages = {
        "jieba": type(backbone_tokenizer).__name__ == "JiebaTokenizer",
        "sentencepiece": hasattr(backbone_tokenizer, "sp_model") or hasattr(backbone_tokenizer, "spm_source"),
    }
    prompt = prompt_of({"source": arguments.card_example or _EXAMPLE}, config)
    if config.record_schema:
        limit, output = None, json.dumps(next(pipe.stream([prompt.source], tuned=False))["record"], ensure_ascii=False)
    elif config.is_encoder_decoder:
        limit, output = generation.max_new_tokens or generation.max_length, _run_example(pipe, prompt.text, facts)
    else:
        limit = _GOING_ON if is_plain else generation.max_new_tokens or config.max_target_length
        output = _run_causal_example(pipe, prompt, limit, is_plain)
    # Given a text unlike its own, a model may well answer with a training row's target. A record can't.
    is_copied = config.record_schema or set(scored_words(output)) <= set(scored_words(prompt.text))
    is_harmless = arguments.card_example or is_copied
    card = ModelCard.from_template(
        metadata,
        template_path=str(Path(__file__).with_name("card.md.jinja")),
        run=facts,
        title=re.sub(r"[\\`*_\[\]<>&#{}~$]", r"\\\g<0>", name),
        data_name=data_name,
        metric_names=metrics,
        settings=_settings(facts, pipe),
        beams=generation.num_beams or 1,
        samples=bool(generation.do_sample),
        output_limit=limit,
        is_causal=not config.is_encoder_decoder,
        is_plain=is_plain,
        has_records=bool(config.record_schema),
        packages=[package for package, is_needed in packages.items() if is_needed],
        repo=repo,
        prompt=prompt,
        output=output if is_harmless else None,
        is_built_in=not arguments.card_example,
        code=_code_span,
        fenced=_fenced,
        literal=repr,
    )
    card.text += f"\n\n{_checksum(card.text)}\n"
    return card


def _checksum(text: str) -> str:
    """The last line of a card, which tells whether its text has been edited since."""
    return f"<!-- checksum {hashlib.sha256(''.join(text.split()).encode()).hexdigest()[:16]} -->"


def _run_example(pipe: TaskPipeline, source: str, facts: dict[str, Any]) -> str:
    """The calls of the template's example, which does without the pipeline."""
    tokenizer = pipe.tokenizer if facts["copy_head"] else pipe.tokenizer.backbone_tokenizer
    limit = facts["settings"]["max_source_length"]
    batch = tokenizer(source, truncation=True, max_length=limit, return_tensors="pt", verbose=False).to(pipe.device)
    ids = pipe.model.generate(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"], do_sample=False)
    slots = {"source_oovs": batch["source_oovs"]} if facts["copy_head"] else {}
    return tokenizer.decode(ids[0], skip_special_tokens=True, **slots)


def _run_causal_example(pipe: TaskPipeline, prompt: Prompt, limit: int, is_plain: bool) -> str:
    tokenizer, text = pipe.tokenizer.backbone_tokenizer, prompt.source
    if not is_plain:
        turn = [{"role": "user", "content": prompt.text}]
        text = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True, enable_thinking=False)
    batch = tokenizer(text, add_special_tokens=is_plain, return_offsets_mapping=True, return_tensors="pt").to(
        pipe.device
    )
    spans, start = batch["offset_mapping"], text.rfind(prompt.source.strip())
    mask = None if is_plain else (spans[..., 1] > start) & (spans[..., 0] < start + len(prompt.source.strip()))
    inputs = {name: batch[name] for name in ("input_ids", "attention_mask")}
    ids = pipe.model.generate(**inputs, source_mask=mask, max_new_tokens=limit, do_sample=False)
    return tokenizer.decode(ids[0, spans.shape[1] :], skip_special_tokens=True)


def _settings(facts: dict[str, Any], pipe: TaskPipeline) -> dict[str, Any]:
    """Those that had a value and a say."""
    settings = facts["settings"] | {"lora_rank": facts["lora_rank"]} | facts.get("lstm", {})
    if "lstm" in facts:  # These are fitted to the data where no flag sets them.
        sizes = ("vocab_size", "embedding_size", "decoder_hidden_size")
        settings |= {name: getattr(backbone_config(pipe.model), name) for name in sizes}
        settings["segment"] = pipe.tokenizer.backbone_tokenizer.init_kwargs["segment"]
    settings.pop("num_train_epochs" if settings["max_steps"] > 0 else "max_steps")
    return {name: value for name, value in settings.items() if value not in (None, "")}


def _one_line(text: str) -> str:
    """So that no `---` can stand on a line of its own, where it would end the metadata or start a heading."""
    return " ".join(text.splitlines())


def _backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code_span(value: object, in_table: bool = False) -> str:
    text = _one_line(str(value))
    # Markdown takes one space off each end, if both have one.
    ticks, padding = _backticks(text, 1), " " * (text.startswith(("`", " ")) or text.endswith("`"))
    return ticks + padding + (text.replace("|", r"\|") if in_table else text) + padding + ticks


def _fenced(language: str, text: str) -> str:
    ticks = _backticks(text, 3)
    return f"{ticks}{language}\n{text}\n{ticks}"
