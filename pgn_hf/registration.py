"""Importing this registers the models, tokenizers and pipelines with Transformers."""

from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.pipelines import PIPELINE_REGISTRY

from .engine.engine import search_for_generate
from .jobs.pipelines import PIPELINES
from .modeling.configuration_lstm import LstmSeq2SeqConfig
from .modeling.configuration_pointer_generator import PointerGeneratorCausalConfig, PointerGeneratorConfig
from .modeling.configuration_pointer_network import PointerNetworkConfig
from .modeling.lstm_jieba import JiebaTokenizer
from .modeling.modeling_causal import PointerGeneratorForCausalLM
from .modeling.modeling_lstm import LstmSeq2SeqForConditionalGeneration
from .modeling.modeling_pointer_generator import PointerGeneratorForConditionalGeneration
from .modeling.modeling_pointer_network import PointerNetworkModel
from .modeling.tokenization_pointer_generator import PointerGeneratorTokenizer

for config, model in (
    (PointerGeneratorCausalConfig, PointerGeneratorForCausalLM),
    (PointerGeneratorConfig, PointerGeneratorForConditionalGeneration),
    (LstmSeq2SeqConfig, LstmSeq2SeqForConditionalGeneration),
    (PointerNetworkConfig, PointerNetworkModel),
):
    AutoConfig.register(config.model_type, config)
    AutoModel.register(config, model)
    (AutoModelForCausalLM if model is PointerGeneratorForCausalLM else AutoModelForSeq2SeqLM).register(config, model)
    # These make save_pretrained put the code beside the weights.
    config.register_for_auto_class()
    model.register_for_auto_class()
PointerGeneratorForConditionalGeneration.faster_search = search_for_generate
AutoTokenizer.register(PointerGeneratorConfig, PointerGeneratorTokenizer)
PointerGeneratorTokenizer.register_for_auto_class()
AutoTokenizer.register(LstmSeq2SeqConfig, JiebaTokenizer)
JiebaTokenizer.register_for_auto_class()
for task, pipeline in PIPELINES.items():
    PIPELINE_REGISTRY.register_pipeline(
        task, pipeline_class=pipeline, pt_model=(AutoModelForSeq2SeqLM, AutoModelForCausalLM), type="text"
    )
