"""Pointer-generator networks as a Hugging Face Transformers plugin. Importing this registers them."""

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.pipelines import PIPELINE_REGISTRY

from .alignment.aligner import align
from .alignment.restoration import restore
from .alignment.words import Alignment
from .constraints.verbatim import VerbatimLogitsProcessor
from .inference.pipeline import PointerGeneratorPipeline
from .loading.wrap import add_copy_head
from .modeling.configuration_lstm import LstmSeq2SeqConfig
from .modeling.configuration_pointer_generator import PointerGeneratorConfig
from .modeling.configuration_pointer_network import PointerNetworkConfig
from .modeling.copy_math import final_distribution
from .modeling.lstm_jieba import JiebaTokenizer
from .modeling.modeling_lstm import LstmSeq2SeqForConditionalGeneration
from .modeling.modeling_pointer_generator import PointerGeneratorForConditionalGeneration
from .modeling.modeling_pointer_network import PointerNetworkModel
from .modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from .tasks.extraction import ExtractionPipeline
from .tasks.summarization import SummarizationPipeline
from .tasks.translation.pipeline import TranslationPipeline
from .training.callback import PointerGeneratorCallback
from .training.word_vocabulary import build_word_tokenizer

__all__ = [
    "Alignment",
    "LstmSeq2SeqConfig",
    "LstmSeq2SeqForConditionalGeneration",
    "PointerGeneratorCallback",
    "PointerGeneratorConfig",
    "PointerGeneratorForConditionalGeneration",
    "PointerGeneratorTokenizer",
    "PointerNetworkConfig",
    "PointerNetworkModel",
    "VerbatimLogitsProcessor",
    "add_copy_head",
    "align",
    "build_word_tokenizer",
    "final_distribution",
    "restore",
]

for _config, _model in (
    (PointerGeneratorConfig, PointerGeneratorForConditionalGeneration),
    (LstmSeq2SeqConfig, LstmSeq2SeqForConditionalGeneration),
    (PointerNetworkConfig, PointerNetworkModel),
):
    AutoConfig.register(_config.model_type, _config)
    AutoModel.register(_config, _model)
    AutoModelForSeq2SeqLM.register(_config, _model)
    # These make save_pretrained put the code beside the weights.
    _config.register_for_auto_class()
    _model.register_for_auto_class()
AutoTokenizer.register(PointerGeneratorConfig, PointerGeneratorTokenizer)
PointerGeneratorTokenizer.register_for_auto_class()
AutoTokenizer.register(LstmSeq2SeqConfig, JiebaTokenizer)
JiebaTokenizer.register_for_auto_class()
for _task, _pipeline in (
    ("pointer-generator", PointerGeneratorPipeline),
    ("pointer-translation", TranslationPipeline),
    ("pointer-summarization", SummarizationPipeline),
    ("pointer-extraction", ExtractionPipeline),
):
    PIPELINE_REGISTRY.register_pipeline(_task, pipeline_class=_pipeline, pt_model=AutoModelForSeq2SeqLM, type="text")
