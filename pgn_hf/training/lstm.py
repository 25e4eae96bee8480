"""A new LSTM for a set of pairs, with its vocabulary and any word vectors: what a run of `lstm` starts from."""

import sys
import warnings
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

import datasets
import torch
from torch import Tensor
from transformers import TokenizersBackend

from ..data.text import check_file, read_lines
from ..modeling.configuration_lstm import ATTENTIONS, LstmSeq2SeqConfig
from ..modeling.lstm_words import SEGMENTS, reserved_tokens
from ..modeling.modeling_lstm import LstmSeq2SeqForConditionalGeneration
from .arguments import flag
from .word_vocabulary import SAMPLE_TEXTS, check_vocab_size, choose_segment, most_frequent_words, word_splitter

LSTM_DEFAULTS: dict[str, Any] = {
    "learning_rate": 5e-3,
    "weight_decay": 0.1,
    "metric_for_best_model": "rougeL",
    "per_device_train_batch_size": 32,
    "per_device_eval_batch_size": 64,
}
EMBEDDING_SIZE = 128
# Without --vocab-size, a word must be in this many rows. The rest stay OOVs, from which the model learns to copy.
MIN_ROWS = 5
SMALLEST_LIMIT, LARGEST_LIMIT = 4_000, 50_000
_FORMAT = "Each line must be a word and its numbers, as in word2vec's text format or GloVe's."


@dataclass
class LstmArguments:
    _argument_group_name = "a new LSTM (--model lstm)"

    vocab_size: int | None = flag("keep this many of the most frequent words (default: chosen from the data)")
    segment: str | None = flag("how to cut Chinese (default: space if it is segmented, else char)", choices=SEGMENTS)
    embeddings: str | None = flag("start from the word vectors in this word2vec or GloVe text file")
    embedding_size: int | None = flag(f"(default: that of --embeddings, or {EMBEDDING_SIZE})")
    encoder_hidden_size: int = flag("per direction", 128)
    decoder_hidden_size: int | None = flag("(default: the width of the encoder's directions together)")
    bidirectional: bool = flag("read the source in both directions", True)
    tie_word_embeddings: bool = flag("use one matrix for the embeddings and the output layer", True)
    attention: str = flag("the attention's score", "general", choices=ATTENTIONS)
    match_length: int = flag("follow matches of up to this many tokens in the source; 0 is the textbook model", 3)
    dropout: float = flag("on embeddings and states", 0.3)
    word_dropout: float = flag("the share of source words that are read as <unk> in training", 0.1)

    def __post_init__(self) -> None:
        self.config()
        if self.vocab_size is not None:
            check_vocab_size(self.vocab_size, self.segment or "char")
        if self.embeddings is not None:
            check_file(self.embeddings)

    def config(self, **settings: Any) -> LstmSeq2SeqConfig:
        defaults = {
            "embedding_size": EMBEDDING_SIZE,
            "decoder_hidden_size": self.encoder_hidden_size * (1 + self.bidirectional),
        }
        names = {known.name for known in fields(LstmSeq2SeqConfig)}
        given = {name: value for name, value in vars(self).items() if name in names and value is not None}
        return LstmSeq2SeqConfig(**defaults | given | settings)


def build_lstm(
    pairs: datasets.Dataset, arguments: LstmArguments, *, no_copy: bool = False, needed: str = ""
) -> tuple[LstmSeq2SeqForConditionalGeneration, TokenizersBackend]:
    """An untrained model and its tokenizer, for `pairs` with the columns `source` and `target`.

    The words of the text `needed` come first in the vocabulary.
    """
    tokenizer = _build_tokenizer(pairs, arguments, no_copy, needed)
    settings = {"vocab_size": len(tokenizer)}
    vectors = {}
    if arguments.embeddings is not None:
        words = tokenizer.get_vocab().keys() - set(reserved_tokens("char"))
        vectors = read_word_vectors(arguments.embeddings, sorted(words))
        width = settings["embedding_size"] = len(next(iter(vectors.values())))
        if arguments.embedding_size not in (None, width):
            raise ValueError(
                f"{arguments.embeddings} has vectors of {width} numbers, not {arguments.embedding_size}. "
                "Drop `embedding_size`."
            )

    model = LstmSeq2SeqForConditionalGeneration(arguments.config(**settings))
    if vectors:
        for weight in {model.encoder.embed_tokens.weight, model.decoder.embed_tokens.weight}:
            set_word_vectors(weight, vectors, tokenizer.get_vocab())
    banned = [tokenizer.pad_token_id, tokenizer.unk_token_id, tokenizer.bos_token_id]
    model.generation_config.update(suppress_tokens=banned, num_beams=4, length_penalty=0.5)
    return model, tokenizer


def _build_tokenizer(
    pairs: datasets.Dataset, arguments: LstmArguments, no_copy: bool, needed: str
) -> TokenizersBackend:
    segment = arguments.segment or choose_segment(pairs[:: max(1, len(pairs) // SAMPLE_TEXTS)]["source"])
    split = word_splitter(segment)
    counts = Counter(dict.fromkeys(split(needed), sys.maxsize))
    for batch in pairs.iter(1000):
        for source, target in zip(map(split, batch["source"]), map(split, batch["target"]), strict=True):
            if arguments.vocab_size is not None:
                counts.update(source + target)
                continue
            counts.update({*source, *target})
            # A target's word that can't be copied is within reach only through the vocabulary, so it counts for more.
            counts.update(dict.fromkeys(set(target).difference([] if no_copy else source), MIN_ROWS))
    if arguments.vocab_size is not None:
        return most_frequent_words(counts, arguments.vocab_size, segment)
    common = Counter({word: count for word, count in counts.items() if count >= MIN_ROWS})
    return most_frequent_words(common, min(max(len(pairs) // 2, SMALLEST_LIMIT), LARGEST_LIMIT), segment)


def read_word_vectors(path: str, words: Collection[str]) -> dict[str, Tensor]:
    """The vector of each of `words` that the file has, as it is spelled or else in lower case."""
    wanted = {*words, *(word.lower() for word in words)}
    found: dict[str, Tensor] = {}
    width = 0
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        if not width:
            fields = line.split()
            if len(fields) == 2 and all(map(str.isdecimal, fields)):  # word2vec's header: the count and the width
                width = int(fields[1])
                continue
            width = len(fields) - 1
            _vector(fields[1:], max(width, 1), f"{path}, line {number}")
        word, *numbers = line.split(maxsplit=1)
        if word in wanted and word not in found:
            fields = "".join(numbers).split()
            # Some published files have entries of several words, such as `at name@domain.com`.
            if len(fields) <= width or all(map(_is_number, fields)):
                found[word] = _vector(fields, width, f"{path}, line {number}")

    vectors = {word: found[key] for word in words if (key := word if word in found else word.lower()) in found}
    if not vectors:
        raise ValueError(
            f"{path} has a vector for none of the vocabulary's {len(words):,} words. "
            "Check its language, and that `segment` cuts text into the words that it lists."
        )
    if missing := len(words) - len(vectors):
        warnings.warn(f"{path} lacks {missing:,} of {len(words):,} words. Their vectors start at random.", stacklevel=2)
    return vectors


@torch.no_grad()
def set_word_vectors(weight: Tensor, vectors: dict[str, Tensor], vocab: dict[str, int]) -> None:
    """Fill an embedding matrix. Its other rows keep their directions, at the scale of the vectors."""
    known = torch.stack(list(vectors.values()))
    weight *= known.square().mean().sqrt() / weight.std()
    weight[[vocab[word] for word in vectors]] = known


def _vector(fields: list[str], width: int, place: str) -> Tensor:
    if len(fields) != width:
        raise ValueError(f"{place}: a vector of {len(fields)} numbers, where {width} were expected. {_FORMAT}")
    if bad := next((field for field in fields if not _is_number(field)), None):
        raise ValueError(f"{place}: {bad[:40]!r} is not a finite number. {_FORMAT}")
    return torch.tensor(list(map(float, fields)))


def _is_number(field: str) -> bool:
    try:
        return abs(float(field)) <= torch.finfo(torch.float32).max
    except ValueError:
        return False
