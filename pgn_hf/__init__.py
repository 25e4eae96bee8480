"""Pointer-generator networks as a Hugging Face Transformers plugin. Importing this registers them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import registration as registration
from .alignment.aligner import align
from .alignment.restoration import restore
from .alignment.words import Alignment
from .inference.verbatim import VerbatimLogitsProcessor
from .loading.wrap import add_copy_head
from .modeling.architecture import Architecture
from .modeling.backbones import register_backbone
from .modeling.configuration_lstm import LstmSeq2SeqConfig
from .modeling.configuration_pointer_generator import PointerGeneratorCausalConfig, PointerGeneratorConfig
from .modeling.configuration_pointer_network import PointerNetworkConfig
from .modeling.copy_math import final_distribution
from .modeling.modeling_causal import PointerGeneratorForCausalLM
from .modeling.modeling_lstm import LstmSeq2SeqForConditionalGeneration
from .modeling.modeling_pointer_generator import PointerGeneratorForConditionalGeneration
from .modeling.modeling_pointer_network import PointerNetworkModel
from .modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from .tasks.answering import cite
from .training.word_vocabulary import build_word_tokenizer

# These bring in data sets, metrics and adapters, which would cost a program that only decodes 100 MB.
_FOR_TRAINING = {"PointerGeneratorCallback": ".training.callback", "SwappingCollator": ".training.collator"}
if TYPE_CHECKING:
    from .training.callback import PointerGeneratorCallback
    from .training.collator import SwappingCollator


def __getattr__(name: str) -> Any:
    if name not in _FOR_TRAINING:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_FOR_TRAINING[name], __name__), name)


__all__ = [
    "Alignment",
    "Architecture",
    "LstmSeq2SeqConfig",
    "LstmSeq2SeqForConditionalGeneration",
    "PointerGeneratorCallback",
    "PointerGeneratorCausalConfig",
    "PointerGeneratorConfig",
    "PointerGeneratorForCausalLM",
    "PointerGeneratorForConditionalGeneration",
    "PointerGeneratorTokenizer",
    "PointerNetworkConfig",
    "PointerNetworkModel",
    "SwappingCollator",
    "VerbatimLogitsProcessor",
    "add_copy_head",
    "align",
    "build_word_tokenizer",
    "cite",
    "final_distribution",
    "register_backbone",
    "restore",
]
