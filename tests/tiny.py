"""Tiny backbones and tokenizers, built in the test with no download."""

import io
import json
import string

import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

from pgn_hf import LstmSeq2SeqConfig, LstmSeq2SeqForConditionalGeneration, add_copy_head, build_word_tokenizer

WORDS = "the a cat dog sat on mat and met in went to from is was of copy name".split()  # noqa: SIM905
SOURCES = ["the cat met 李 in Łódź and 李 sat", "a dog", "京都 is on the mat, to {name}"]
TARGETS = ["李 sat in Łódź", "the dog sat", "京都 and ☃"]
MODEL_TYPES = [
    *("t5", "mt5", "umt5", "bart", "mbart", "plbart", "pegasus", "marian", "m2m_100"),
    *("blenderbot", "blenderbot-small", "encoder-decoder"),
]
_EXPERTS = {"num_experts": 2, "encoder_sparse_step": 2, "decoder_sparse_step": 2, "router_jitter_noise": 0.0}
_OWN_SHAPES = {
    "longt5": {"local_radius": 3},
    "switch_transformers": _EXPERTS | {"num_decoder_layers": 3},
    "nllb-moe": _EXPERTS | {"moe_token_dropout": 0.0},
    "led": {"attention_window": 4, "max_encoder_position_embeddings": 64, "max_decoder_position_embeddings": 64},
    "pegasus_x": {"block_size": 4, "num_global_tokens": 2},
    "bigbird_pegasus": {"attention_type": "original_full"},
    "seamless_m4t": {"hidden_size": 16, "initializer_range": 0.3},
    "prophetnet": {"hidden_size": 16, "num_encoder_layers": 3, "activation_dropout": 0.0}
    | {"num_encoder_attention_heads": 2, "num_decoder_attention_heads": 2},
}
_CHARACTERS = string.ascii_letters + string.digits + ".,:;!?'\"-+%()/óéü"
_SPECIAL = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "bos_token": "<s>"}


def _finish(tokenizer, template="$A </s>"):
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=[("</s>", 1), ("<s>", 3)])
    return transformers.TokenizersBackend(tokenizer_object=tokenizer, **_SPECIAL)


def unigram_tokenizer(template="$A </s>"):
    """Like T5's: a run of unknown characters is one `<unk>`."""
    pieces = [(token, 0.0) for token in _SPECIAL.values()] + [(f"▁{word}", -2.0) for word in WORDS]
    tokenizer = Tokenizer(models.Unigram(pieces + [(character, -5.0) for character in "▁" + _CHARACTERS], unk_id=2))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.decoder = decoders.Metaspace()
    return _finish(tokenizer, template)


def word_tokenizer():
    vocab = {token: id_ for id_, token in enumerate([*_SPECIAL.values(), *WORDS])}
    tokenizer = Tokenizer(models.WordLevel(vocab, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return _finish(tokenizer)


def uncased_wordpiece_tokenizer():
    tokens = ["[PAD]", "[SEP]", "[UNK]", "[CLS]", "[MASK]", *WORDS, *"北京.,"]
    tokens += [mark + letter for letter in string.ascii_lowercase[1:] for mark in ("", "##")] + ["##a"]
    return transformers.BertTokenizer(vocab={token: id_ for id_, token in enumerate(tokens)}, do_lower_case=True)


def marian_tokenizer(folder, **settings):
    """Written in Python, with no offsets, and with one SentencePiece model for each side."""
    vocab = dict.fromkeys(["<pad>", "</s>", "<unk>", ">>de<<"])
    for side, size in ("source", 100), ("target", 85):
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([" ".join(WORDS), *WORDS, " ".join(_CHARACTERS), "北 京"] * 3),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            character_coverage=1.0,
            minloglevel=2,
        )
        (folder / f"{side}.spm").write_bytes(model.getvalue())
        pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        vocab |= dict.fromkeys(pieces.id_to_piece(id_) for id_ in range(3, size))
    (folder / "vocab.json").write_text(json.dumps({token: id_ for id_, token in enumerate(vocab)}))
    files = [str(folder / name) for name in ("source.spm", "target.spm", "vocab.json")]
    return transformers.MarianTokenizer(*files, target_vocab_file=files[2], **settings)


def multilingual_tokenizer(class_name, folder):
    """A real tokenizer class, on a small SentencePiece model, loaded as a checkpoint's would be."""
    kind = getattr(transformers, class_name)
    lines = iter([" ".join(WORDS), *WORDS, " ".join(_CHARACTERS)] * 3)
    is_bpe = class_name in ("NllbTokenizer", "SeamlessM4TTokenizer")
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1} if class_name == "T5Tokenizer" else {}
    path = folder / kind.vocab_files_names.get("spm_file", kind.vocab_files_names["vocab_file"])
    with path.open("wb") as model:
        settings = {"model_type": "bpe" if is_bpe else "unigram", "vocab_size": 110, "hard_vocab_limit": False}
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines, model_writer=model, character_coverage=1.0, minloglevel=2, **settings, **ids
        )
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(path))
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *map(pieces.id_to_piece, range(3, len(pieces)))]
    tags = {}
    if class_name == "M2M100Tokenizer":
        (folder / "vocab.json").write_text(json.dumps({token: id_ for id_, token in enumerate(tokens)}))
        tags = {"additional_special_tokens": [f"__{code}__" for code in FAIRSEQ_LANGUAGE_CODES["m2m100"]]}
    elif class_name == "NllbTokenizer":
        tags = {"additional_special_tokens": ["eng_Latn", "deu_Latn"]}
    elif class_name == "SeamlessM4TTokenizer":
        tags = {"additional_special_tokens": ["__eng__", "__fra__", "__deu__", "__cmn__"]}
    elif class_name == "T5Tokenizer":
        tags = {"extra_ids": 0}  # As mT5 has it.
    return kind.from_pretrained(folder, **tags)


def backbone(model_type="t5", vocab_size=None, dropout=0.0, **settings):
    """Its weights are large enough for the output to depend on the source."""
    ids = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 3, "decoder_start_token_id": 3}
    common = ids | {"vocab_size": vocab_size or len(unigram_tokenizer())}
    if model_type == "encoder-decoder":
        shape = common | {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
        shape |= {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout, "initializer_range": 0.3}
        parts = (transformers.BertConfig(hidden_size=width, **shape) for width in (24, 16))
        config = transformers.EncoderDecoderConfig.from_encoder_decoder_configs(*parts, **ids)
    elif model_type.startswith("t5gemma"):
        shape = common | {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 3, "head_dim": 8}
        shape |= {"num_attention_heads": 2, "num_key_value_heads": 1, "query_pre_attn_scalar": 8}
        shape |= {"sliding_window": 4, "initializer_range": 0.3, "final_logit_softcapping": 5.0}
        shape |= {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
        sight = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        encoder = shape if model_type == "t5gemma" else {"text_config": shape, "vision_config": sight}
        config = transformers.AutoConfig.for_model(model_type, encoder=encoder, decoder=shape, **settings)
    else:
        if model_type.endswith(("t5", "switch_transformers")):
            shape = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 3, "num_heads": 2}
            shape |= {"dropout_rate": dropout, "decoder_start_token_id": 0}
        else:
            shape = {"d_model": 16, "max_position_embeddings": 64, "init_std": 0.3, "forced_eos_token_id": None}
            shape |= {
                "dropout": dropout,
                "attention_dropout": dropout,
                "encoder_layerdrop": 0.0,
                "decoder_layerdrop": 0.0,
            }
            for side, layers in ("encoder", 2), ("decoder", 3):
                shape |= {f"{side}_layers": layers, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 32}
        if model_type == "prophetnet":
            shape = {name.replace("decoder_layers", "num_decoder_layers"): value for name, value in shape.items()}
        shape |= _OWN_SHAPES.get(model_type.removesuffix("_v2"), {})
        config = transformers.AutoConfig.for_model(model_type, **common | shape | settings)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_()
    for name, weight in model.named_parameters():
        # With these, the stock ProphetNet's steps depend on how many are run at once.
        if "relative_pos_embeddings" in name:
            weight.requires_grad_(False).zero_()
    return model


def lstm(tokenizer=None, *, std=None, **settings):
    """A bare LSTM and its tokenizer. A `std` of about 0.5 gives weights with which every term moves the output."""
    tokenizer = tokenizer or build_word_tokenizer(WORDS)
    sizes = {"vocab_size": len(tokenizer), "embedding_size": 8, "encoder_hidden_size": 8, "decoder_hidden_size": 16}
    ids = {name: getattr(tokenizer, name) for name in ("unk_token_id", "eos_token_id")}
    config = LstmSeq2SeqConfig(**sizes | ids | settings, decoder_start_token_id=tokenizer.bos_token_id)
    model = LstmSeq2SeqForConditionalGeneration(config).eval()
    if std:
        for weight in model.parameters():
            torch.nn.init.normal_(weight, std=std)
    return model, tokenizer


def wrapped(model_type="t5", *, trained=True, dropout=0.0, **settings):
    """A model and its tokenizer. `trained` gives the head random weights, so that the gate and the mix matter."""
    tokenizer = unigram_tokenizer("$A </s>" if model_type.endswith("t5") else "<s> $A </s>")
    model, tokenizer = add_copy_head(backbone(model_type, dropout=dropout), tokenizer, **{"max_oovs": 8} | settings)
    if trained:
        with torch.no_grad():
            model.copy_head.mix.normal_(std=0.003)
            model.copy_head.gate_weight.normal_(std=0.02)
            model.copy_head.gate_bias.fill_(0.1)
    return model, tokenizer


def batch(tokenizer, sources=SOURCES, targets=None):
    if targets is None:
        return tokenizer(sources, padding=True, return_tensors="pt")
    rows = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    rows["labels"][rows["labels"] == tokenizer.pad_token_id] = -100
    return rows
