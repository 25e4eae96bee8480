"""Starting embeddings from word2vec's or GloVe's text format."""

import warnings
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from ..data.text import read_lines

_FORMAT = "Each line must be a word and its numbers, as in word2vec's text format or GloVe's."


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
    return torch.from_numpy(np.array(fields, dtype=np.float32))


def _is_number(field: str) -> bool:
    try:
        return abs(float(field)) <= torch.finfo(torch.float32).max
    except ValueError:
        return False
