"""Pointer-generator networks as a Hugging Face Transformers plugin. Importing this registers them."""

import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any


def _is_the_command() -> bool:
    """Whether this process is `pgn-hf` or `python -m pgn_hf`, which Python can only start through this file."""
    if sys.argv[:1] == ["-m"]:
        return sys.orig_argv[-len(sys.argv)] == "pgn_hf"
    return bool(sys.argv) and Path(sys.argv[0]).name in ("pgn-hf", "pgn-hf.exe")


# These imports take seconds. The command first reads its flags and gets ready for Ctrl-C, and registers after that.
if not _is_the_command():
    from . import registration as registration
    from .alignment.aligner import align
    from .alignment.restoration import restore
    from .alignment.words import Alignment
    from .constraints.verbatim import VerbatimLogitsProcessor
    from .loading.wrap import add_copy_head
    from .modeling.architecture import Architecture
    from .modeling.backbones import register_backbone
    from .modeling.configuration_lstm import LstmSeq2SeqConfig
    from .modeling.configuration_pointer_generator import PointerGeneratorConfig
    from .modeling.configuration_pointer_network import PointerNetworkConfig
    from .modeling.copy_math import final_distribution
    from .modeling.modeling_lstm import LstmSeq2SeqForConditionalGeneration
    from .modeling.modeling_pointer_generator import PointerGeneratorForConditionalGeneration
    from .modeling.modeling_pointer_network import PointerNetworkModel
    from .modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
    from .training.word_vocabulary import build_word_tokenizer
elif signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Until then, Ctrl-C ends it without a traceback.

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
    "PointerGeneratorConfig",
    "PointerGeneratorForConditionalGeneration",
    "PointerGeneratorTokenizer",
    "PointerNetworkConfig",
    "PointerNetworkModel",
    "SwappingCollator",
    "VerbatimLogitsProcessor",
    "add_copy_head",
    "align",
    "build_word_tokenizer",
    "final_distribution",
    "register_backbone",
    "restore",
]
