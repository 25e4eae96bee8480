"""Finds what an output copied from its source but spelled otherwise.

A stretch may be a copy if the tokenizer sees it as it sees one of the source. The texts alone say that much, so most
outputs need no more. Whether it is one, and of which, only the alignment can say.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..text.edits import Edit, edited
from ..text.words import GAP, UNSPACED, Span, word_spans
from .sight import seen
from .words import LEAST_WEIGHT, Alignment

_MOST_WORDS = 3
"""That a tokenizer makes of one word, or one of: `…` is `...`, and `Foo™` is `FooTM`."""
_MOST_PAIRS = 10_000
"""Of one stretch's places in the source and in the output. Only a loop has more, and no alignment tells them apart."""
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_LAYOUT = regex.compile(r"\s\s|[^\S\p{Zs}]")
_BRACKET = regex.compile(r"[\p{Ps}\p{Pe}]")


class Copy(NamedTuple):
    """`edit` is due if the output's `words` came from the source's `origin`. It may change nothing."""

    edit: Edit
    words: Span
    origin: Span


class _Words(NamedTuple):
    """One or more words of a text with no space between them, and how the tokenizer sees them."""

    start: int
    end: int
    seen: str
    length: int = 1


def possible_copies(tokenizer: PointerGeneratorTokenizer, source: str, output: str, skips: bool) -> list[Copy]:
    """`output` has a `GAP` for each `<unk>`. With `skips`, the model may have missed a whole unknown word."""
    read, written = _words(tokenizer, source), _words(tokenizer, output)
    origins = defaultdict(list)
    for origin in _stretches(read):
        origins[_key(origin, source)].append(origin)
    keys = {words: _key(words, output) for words in _stretches(written)}
    times = Counter(keys.values())
    copies = [
        _copy(source, output, words[:2], origin[:2])
        for words, key in keys.items()
        if times[key] * len(origins[key]) <= _MOST_PAIRS
        for origin in _fitting(words, origins[key])
    ]

    # The unknown words that the output has too few of.
    lost = [word for word in read if skips and word.seen == GAP]
    lost = [word for word in lost if output.count(text := source[word.start : word.end]) < source.count(text)]
    skipped = set(lost)
    copies += list(_joints(tokenizer, source, output, copies, [word for word in read if word not in skipped], written))
    for gap in (word for word in written if output[word.start : word.end] == GAP):
        copies += [_copy(source, output, gap[:2], word[:2]) for word in lost]

    copies = [copy for copy in copies if not _is_translated(copy, source, output)]
    changed = {copy.words for copy in copies if copy.edit.old != copy.edit.new}
    return [copy for copy in copies if copy.words in changed]


def true_copies(copies: Sequence[Copy], alignment: Alignment) -> list[Copy]:
    """For each place, the spelling that has the most of its weight, if that is enough and is a change."""
    weights: dict[Edit, float] = defaultdict(float)
    for copy in copies:
        weights[copy.edit] += alignment.confidence(copy.origin, copy.words)
    best: dict[Span, Copy] = {}
    for copy in sorted(copies, key=lambda copy: -weights[copy.edit]):
        best.setdefault(copy.words, copy)
    kept: list[Copy] = []
    for copy in best.values():
        is_free = not any(copy.edit.overlaps((other.edit.start, other.edit.end)) for other in kept)
        if copy.edit.old == copy.edit.new or weights[copy.edit] < LEAST_WEIGHT or not is_free:
            continue
        # A model can loop on `<unk>`, and a lost word is due no more often than the source has it.
        word = "" if copy.edit.old.strip(GAP + " ") else copy.edit.new.strip()
        so_far = word and edited(alignment.output, (other.edit for other in kept))
        if not word or so_far.count(word) < alignment.source.count(word):
            kept.append(copy)
    return kept


def _words(tokenizer: PointerGeneratorTokenizer, text: str) -> list[_Words]:
    """A run of unknown words, such as Chinese to T5, is one."""
    words: list[_Words] = []
    for start, end in word_spans(text):
        sight = seen(tokenizer, text[start:end])
        if sight == GAP and words and words[-1][1:3] == (start, GAP) and GAP not in text[start - 1 : end]:
            start = words.pop().start
        words.append(_Words(start, end, sight))
    return words


def _stretches(words: Sequence[_Words]) -> list[_Words]:
    """The shortest come first."""
    stretches = list(words)
    following = {word.start: word for word in words}
    for each in stretches:
        if each.length < _MOST_WORDS and (word := following.get(each.end)):
            stretches.append(_Words(each.start, word.end, each.seen + word.seen, each.length + 1))
    return stretches


def _fitting(words: _Words, origins: Sequence[_Words]) -> Iterator[_Words]:
    """`name` came from `name`, and not from the whole of `{name}`."""
    ends: dict[int, int] = {}
    for origin in origins:
        is_padded = any(ends[at] <= origin.end for at in range(origin.start, origin.end) if at in ends)
        if 1 in (words.length, origin.length) and _gaps(words) <= _gaps(origin) and not is_padded:
            ends[origin.start] = origin.end
            yield origin


def _key(words: _Words, text: str) -> str:
    return words.seen.replace(GAP, "") or text[words.start : words.end]


def _gaps(words: _Words) -> set[int]:
    """How many known characters stand before each gap."""
    gaps = (at for at, character in enumerate(words.seen) if character == GAP)
    return {at - number for number, at in enumerate(gaps)}


def _copy(source: str, output: str, words: Span, origin: Span) -> Copy:
    return Copy(Edit(words[0], output[slice(*words)], source[slice(*origin)]), words, origin)


def _joints(
    tokenizer: PointerGeneratorTokenizer,
    source: str,
    output: str,
    copies: Sequence[Copy],
    read: Sequence[_Words],
    written: Sequence[_Words],
) -> Iterator[Copy]:
    """What stands between two words that are neighbours in both texts: spacing, and any word that `read` leaves out."""
    ends, starts = {(c.words[1], c.origin[1]) for c in copies}, {(c.words[0], c.origin[0]) for c in copies}
    pairs = {left.end: (left, right) for left, right in pairwise(read)}, {a.end: (a, b) for a, b in pairwise(written)}
    for in_output, in_source in sorted(ends):
        if in_source not in pairs[0] or in_output not in pairs[1]:
            continue
        (left, right), (first, second) = pairs[0][in_source], pairs[1][in_output]
        if (second.start, right.start) not in starts:
            continue
        edit = Edit(first.end, output[first.end : second.start], source[left.end : right.start])
        before, after = source[left.start : left.end], source[right.start : right.end]
        if edit.new.strip():
            fits = not _BRACKET.search(edit.new)  # Its partner might not come back.
        else:
            fits = edit.old == edit.new or len({seen(tokenizer, before + joint + after) for joint in edit[1:]}) == 1
        if not fits or _LAYOUT.search(edit.new):
            edit = edit._replace(new=edit.old)
        yield Copy(edit, (first.start, second.end), (left.start, right.end))


def _is_translated(copy: Copy, source: str, output: str) -> bool:
    """`，` and `２` belong to the Chinese around them. Where that has become English, `,` and `2` are right."""

    def is_in_chinese(text: str, span: Span) -> bool:
        start = text.rfind(" ", 0, span[0]) + 1
        return bool(_UNSPACED.search(text, start, (text + " ").find(" ", span[1])))

    is_wide = any(unicodedata.east_asian_width(character) == "F" for character in copy.edit.new)
    return is_wide and is_in_chinese(source, copy.origin) and not is_in_chinese(output, copy.words)
