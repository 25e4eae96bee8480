"""A tokenizer of each kind that an export can carry, and pieces of text that are hard for them."""

import tiny
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import TokenizersBackend

from pgn_hf import build_word_tokenizer


def byte_level_tokenizer():
    tokens = ["<pad>", "</s>", "<unk>", "<s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({token: id_ for id_, token in enumerate(tokens)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return TokenizersBackend(tokenizer_object=backend, pad_token="<pad>", eos_token="</s>", unk_token="<unk>")


TOKENIZERS = {
    "unigram": tiny.unigram_tokenizer,
    "bytes": byte_level_tokenizer,
    "wordpiece": tiny.uncased_wordpiece_tokenizer,
    "words": tiny.word_tokenizer,
    "char": lambda: build_word_tokenizer([*tiny.WORDS, "北京,."], segment="char"),
    "space": lambda: build_word_tokenizer([*tiny.WORDS, "北京"], segment="space"),
}
PARTS = [*tiny.WORDS[:4], *"    \t\n\xa0\x1c\u3000北京李饕，。,.'()Łé☃ﬁ①\u200d\u0301\u2060\ufdd0▁"]
PARTS += ["Łódź", "ŁÓDŹ", "The", "n't", "'s", "3.5", "</s>", "<unk>", "[SEP]", "##", "👩‍👩‍👧", "ไทย"]
