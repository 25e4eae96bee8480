"""Loads a T5 as stock Transformers has it. Of a checkpoint of ours, that is the backbone alone."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer, T5ForConditionalGeneration, T5Tokenizer


def load_stock(name: str) -> tuple[Any, Any]:
    config_file = Path(name, "config.json")
    settings = json.loads(config_file.read_text(encoding="utf-8")) if config_file.is_file() else {}
    if "backbone_config" not in settings:
        return AutoModelForSeq2SeqLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    weights = load_file(Path(name, "model.safetensors"))
    weights = {key.removeprefix("backbone."): value for key, value in weights.items() if key.startswith("backbone.")}
    config = AutoConfig.for_model(**settings["backbone_config"])
    return T5ForConditionalGeneration.from_pretrained(
        None, config=config, state_dict=weights
    ), T5Tokenizer.from_pretrained(name)
