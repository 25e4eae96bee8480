"""The model that a run starts from."""

import datasets
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..loading.languages import check_target_language, set_languages
from ..loading.models import load, prepare
from ..modeling.backbones import architecture_of
from .arguments import LSTM, SWAP_SHARE, RunArguments
from .late_coverage import set_coverage
from .lstm import LstmArguments, build_lstm


def starting_model(
    name: str, run: RunArguments, lstm: LstmArguments, pairs: datasets.Dataset
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """The model remembers its prefix and lengths. Its tokenizer is ours, with no slots if there is no head."""
    keys = ("prefix", "max_source_length", "coverage_weight")
    settings = {key: getattr(run, key) for key in keys if getattr(run, key) is not None}
    if run.split_oovs:
        settings["split_oovs"] = True
    if run.model == LSTM:
        model, tokenizer = build_lstm(pairs, lstm, no_copy=run.no_copy)
        model, tokenizer = prepare(model, tokenizer, no_copy=run.no_copy, **settings)
    else:
        model, tokenizer = load(name, no_copy=run.no_copy, **settings)
    if model.config.no_copy:
        if run.coverage_weight or run.split_oovs:
            raise ValueError(f"{run.model} was trained with `no_copy`. Drop `coverage_weight` and `split_oovs`.")
        if run.swap_share:
            raise ValueError("`swap_share` needs the copy head, which a `no_copy` model lacks. Drop it.")
        model = model.bare_backbone()
        # T5 and BART take `num_items_in_batch` and ignore it, so Trainer has to scale accumulated losses itself.
        model.accepts_loss_kwargs = architecture_of(model.config).is_recurrent
    elif run.coverage_weight:
        set_coverage(model.config, run.coverage_weight)
    set_languages(model, tokenizer, run.src_lang, run.tgt_lang)
    check_target_language(model, tokenizer)
    # Small updates are lost on half-precision weights. --bf16 and --fp16 work on a full copy.
    return model.float(), tokenizer


def swap_share(run: RunArguments, model: PreTrainedModel) -> float:
    if run.swap_share is not None:
        return run.swap_share
    return 0.0 if model.config.no_copy else SWAP_SHARE
