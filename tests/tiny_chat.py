"""Tiny decoder-only models and a byte-level tokenizer for them, built in the test with no download."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from pgn_hf import add_copy_head

TEXTS = [
    "the cat met 李 in Łódź and 李 sat on the mat",
    "a dog",
    "the name of the dog is Rex. It went to 京都 in 1987.",
]
TEMPLATE = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
_WINDOW = {"sliding_window": 6}
FAMILIES = {
    "llama": {},
    "qwen2": {},
    "qwen3": {},
    "mistral": _WINDOW,
    "gemma2": _WINDOW | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": _WINDOW | {"layer_types": ["sliding_attention", "full_attention"]},
    "gemma4_text": _WINDOW
    | {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2, "num_kv_shared_layers": 2}
    | {"vocab_size_per_layer_input": 304, "hidden_size_per_layer_input": 4, "global_head_dim": 8},
    "opt": {"ffn_dim": 32, "word_embed_proj_dim": 8, "init_std": 0.3, "dropout": 0.0},
    "phi3": {},
    "olmo2": {},
    "gpt2": {},
    "gpt_neox": {},
    "mixtral": {"num_local_experts": 2},
}


def tokenizer(template=TEMPLATE):
    """As chat models' are: no unknown or padding token, and a turn ends with another token than a text."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=["<|text|>", "<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([*TEXTS, "user assistant"], trainer)
    return transformers.TokenizersBackend(tokenizer_object=backend, eos_token="<|text|>", chat_template=template)


def byte_fallback_tokenizer():
    """As Llama 2's and Mistral's are: a start token, and a space before each text."""
    names = ["<unk>", "<s>", "</s>", "▁", *(f"<0x{byte:02X}>" for byte in range(256)), *"<>/s"]
    backend = Tokenizer(models.BPE({name: id_ for id_, name in enumerate(names)}, [], byte_fallback=True))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    template = "<s>{% for m in messages %}{{ m.content }}{{ ':' if m.role == 'user' else '</s>' }}{% endfor %}"
    specials = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    return transformers.TokenizersBackend(tokenizer_object=backend, chat_template=template, **specials)


def backbone(family="llama", **settings):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 512}
    if family not in ("gpt2", "gpt_neox", "opt"):
        sizes |= {"num_key_value_heads": 2, "head_dim": 4}
    ids = {"vocab_size": 304, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
    shape = sizes | ids | {"intermediate_size": 32, "initializer_range": 0.3} | FAMILIES.get(family, {}) | settings
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(family, **shape)).eval()


def wrapped(family="llama", *, trained=True, template=TEMPLATE, **settings):
    """A model and its tokenizer. `trained` gives the head random weights, so that the gate and the mix matter."""
    model, stock = add_copy_head(backbone(family, **settings), tokenizer(template))
    if trained:
        with torch.no_grad():
            model.copy_head.mix.normal_(std=0.003)
            model.copy_head.gate_weight.normal_(std=0.02)
            width = model.sizes.state_width
            model.copy_head.gate_weight[width:] /= width**0.5  # The gate scales these inputs up.
            model.copy_head.gate_bias.fill_(0.3)
    return model, stock


def batch(stock, side="left"):
    return stock(TEXTS, padding=True, padding_side=side, return_tensors="pt")
