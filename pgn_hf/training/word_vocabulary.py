"""A word vocabulary from a user's own text."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice

import regex
from transformers import TokenizersBackend

from ..modeling.lstm_jieba import JiebaTokenizer
from ..modeling.lstm_words import SPECIAL_TOKENS, reserved_tokens, word_backend

SAMPLE_TEXTS = 2000
# Unsegmented Chinese has a space or a Latin word once in tens of characters; its words average under two.
_LONGEST_MEAN_WORD = 3.0


def build_word_tokenizer(
    texts: Iterable[str], vocab_size: int = 50_000, *, segment: str | None = None
) -> TokenizersBackend:
    """A tokenizer of the most frequent words in `texts`, with at most `vocab_size` tokens, special ones included.

    `segment` says where words end. "char" cuts at spaces and punctuation and after each Chinese character. "jieba"
    cuts Chinese into words instead. "space" cuts at white space only. The default is "space" for Chinese that is
    segmented already, and "char" for all else. Case is kept, and decoding gives back the text's own spacing.
    """
    if isinstance(texts, str):
        raise ValueError("texts must be a list or other iterable of texts, not one string.")
    texts = iter(texts)
    sample = list(islice(texts, SAMPLE_TEXTS))
    segment = segment or choose_segment(sample)
    counts = Counter(chain.from_iterable(map(word_splitter(segment), chain(sample, texts))))
    return most_frequent_words(counts, vocab_size, segment)


def choose_segment(texts: Sequence[str]) -> str:
    """Chinese is taken to be segmented if its runs are short and spaces often part them."""
    text = "\n".join(texts)
    runs = regex.findall(r"\p{Han}+", text)
    characters, parted = sum(map(len, runs)), len(regex.findall(r"\p{Han} +(?=\p{Han})", text))
    is_chinese = characters > len(regex.findall(r"[^\W\d\p{Han}]+", text))
    is_segmented = characters <= _LONGEST_MEAN_WORD * len(runs) and 4 * parted >= len(runs)
    return "space" if is_chinese and is_segmented else "char"


def word_splitter(segment: str) -> Callable[[str], list[str]]:
    backend = _tokenizer([], segment).backend_tokenizer
    normalize = backend.normalizer.normalize_str if backend.normalizer else str
    split = backend.pre_tokenizer.pre_tokenize_str
    return lambda text: [word for word, _ in split(normalize(text))]


def most_frequent_words(counts: Counter[str], vocab_size: int, segment: str) -> TokenizersBackend:
    reserved = reserved_tokens(segment)
    check_vocab_size(vocab_size, segment)
    words = sorted(counts.keys() - set(reserved), key=lambda word: (-counts[word], word))
    return _tokenizer(words[: vocab_size - len(reserved)], segment)


def check_vocab_size(vocab_size: int, segment: str) -> None:
    if vocab_size < (reserved := len(reserved_tokens(segment))):
        raise ValueError(f"vocab_size is {vocab_size}, but the reserved tokens alone are {reserved}. Raise it.")


def _tokenizer(words: Iterable[str], segment: str) -> TokenizersBackend:
    return (JiebaTokenizer if segment == "jieba" else TokenizersBackend)(
        tokenizer_object=word_backend(words, segment),
        segment=segment,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
        clean_up_tokenization_spaces=False,
        **SPECIAL_TOKENS,
    )
