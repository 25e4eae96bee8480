"""The model that a run starts from, and how it decodes: while it is validated, when it is scored, and once saved."""

import json
import warnings
from pathlib import Path
from typing import Any

import datasets
from torch import nn
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase, Seq2SeqTrainingArguments

from ..data.text import read_pieces
from ..loading.languages import check_target_language, set_languages
from ..loading.models import load, prepare
from ..modeling.backbones import architecture_of, backbone_config
from ..modeling.configuration_lstm import LstmSeq2SeqConfig
from ..modeling.generation_settings import HEAD_SETTINGS, keep_savable, settings_of, stated
from ..records.schema import Schema
from .arguments import LSTM, RunArguments
from .causal import set_template
from .lstm import LstmArguments, build_lstm
from .record_rows import for_a_vocabulary

# With these, `generate` returns something else than the one row of ids a text that Trainer and the card expect.
_OF_A_CALL = {"num_return_sequences": 1, "return_dict_in_generate": False}
_DROPOUT_RATES = ("dropout", "attention_dropout", "activation_dropout")


def starting_model(
    name: str, run: RunArguments, lstm: LstmArguments, pairs: datasets.Dataset, schema: Schema | None
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """The model remembers its prefix and lengths. Its tokenizer is ours, with no slots if there is no head."""
    keys = ("prefix", "max_source_length", "coverage_weight")
    settings = {key: getattr(run, key) for key in keys if getattr(run, key) is not None}
    if run.split_oovs or (schema and run.model != LSTM):  # A value may be a part of a run of unknown characters.
        settings["split_oovs"] = True
    if run.model == LSTM:
        pairs, needed = for_a_vocabulary(pairs, schema) if schema else (pairs, "")
        model, tokenizer = build_lstm(pairs, lstm, no_copy=run.no_copy, needed=needed)
        model, tokenizer = prepare(model, tokenizer, no_copy=run.no_copy, **settings)
    else:
        model, tokenizer = load(name, no_copy=run.no_copy, **settings)
    if schema:
        _fit_records(model, schema)
        run.split_oovs |= bool(tokenizer.split_oovs and tokenizer.max_oovs)
    if not model.config.is_encoder_decoder:
        _fit_decoder(model, tokenizer, run, has_replies="target" in pairs.column_names)
    if model.config.no_copy:
        run.check_without_head()
        model = model.bare_backbone()
        # T5 and BART take `num_items_in_batch` and ignore it, so Trainer has to scale accumulated losses itself.
        if model.config.is_encoder_decoder:
            model.accepts_loss_kwargs = architecture_of(model.config).is_recurrent
    elif run.coverage_weight and isinstance(model.config.backbone_config, LstmSeq2SeqConfig):
        model.config.backbone_config.coverage = True  # Its attention reads coverage from now on, even without the loss.
    if run.freeze_backbone:
        model.backbone.requires_grad_(False)
    set_languages(model, tokenizer, run.src_lang, run.tgt_lang)
    check_target_language(model, tokenizer)
    # Small updates are lost on half-precision weights. --bf16 and --fp16 work on a full copy.
    return model.float(), tokenizer


def _fit_records(model: PreTrainedModel, schema: Schema) -> None:
    model.config.update({"record_schema": schema.json, "record_threshold": None, "max_target_length": None})
    if architecture_of(backbone_config(model)).is_recurrent:
        return
    for module in model.modules():
        # A record has no words but its keys and the source's, and these tables take a quarter of a small model's step.
        if isinstance(module, nn.Embedding) or module is model.get_output_embeddings():
            module.requires_grad_(False)
        # A run this short has little need of dropout, which keeps a CPU from using fused attention.
        for name in ["p"] if isinstance(module, nn.Dropout) else _DROPOUT_RATES:
            if isinstance(getattr(module, name, None), float):
                setattr(module, name, 0.0)


def _fit_decoder(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, run: RunArguments, has_replies: bool
) -> None:
    if run.split_oovs:
        raise ValueError("A decoder-only model spells any text, and has no OOVs. Drop `split_oovs`.")
    if has_replies:
        set_template(tokenizer)
        # So that the stock `generate` ends a reply where training does.
        ends = dict.fromkeys([tokenizer.eos_token_id, *settings_of(model, {}).end_ids])
        model.generation_config.eos_token_id = list(ends)


def named_settings(name: str | None) -> dict[str, Any]:
    """What `generation_config` names: a JSON file, or the folder or Hub name of a model that has one."""
    if name is None:
        return {}
    if Path(name).is_file() or Path(name).suffix == ".json":
        text = "".join(read_pieces(name))
        try:
            settings = json.loads(text)
        except json.JSONDecodeError as error:
            raise ValueError(f"{name} is not JSON ({error}).") from None
        if not isinstance(settings, dict):
            raise ValueError(f'{name} must hold one object of settings, such as {{"num_beams": 4}}.')
    else:
        settings = stated(GenerationConfig.from_pretrained(name))
    settings = {key: value for key, value in settings.items() if key[:1] != "_" and key != "transformers_version"}
    if unknown := settings.keys() - {*vars(GenerationConfig()), *HEAD_SETTINGS}:
        raise ValueError(f"{name} has {min(unknown)!r}, which is no setting of generate. Correct or remove it.")
    return settings


def set_decoding(
    model: PreTrainedModel, args: Seq2SeqTrainingArguments, named: dict[str, Any], shortest_target: int
) -> None:
    """Move Trainer's decoding flags into the generation config, so that the checkpoint decodes as it was scored."""
    generation = model.generation_config
    flags = {"num_beams": args.generation_num_beams, "max_new_tokens": args.generation_max_length}
    given = {name: value for name, value in flags.items() if value is not None}
    changes = named | dict(settings_of(model, named).overridden(given).given)
    # A config makes objects of its nested settings, and refuses values that can't work.
    try:
        checked = GenerationConfig(**stated(generation) | changes | dict.fromkeys(_OF_A_CALL))
    except (TypeError, ValueError) as error:
        raise ValueError(f"The model can't decode with {changes}: {error}") from None
    for name, usual in _OF_A_CALL.items():
        if (value := changes.get(name, getattr(generation, name))) not in (None, usual):
            warnings.warn(f"Dropped {name}={value}: a run scores one text a row. Pass it to generate.", stacklevel=2)
    vars(generation).update({name: getattr(checked, name) for name in (*changes, *_OF_A_CALL)})
    if (generation.min_length or 0) > shortest_target + 1 and "min_length" not in named:
        warnings.warn(
            f"Dropped the model's min_length of {generation.min_length}: a target has only {shortest_target} tokens.",
            stacklevel=2,
        )
        generation.min_length = None
    keep_savable(generation)
    args.generation_config = args.generation_num_beams = args.generation_max_length = None
