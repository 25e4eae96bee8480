"""The verbatim guard: numbers, identifiers and listed terms come from the source, or not at all."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessor, NoRepeatNGramLogitsProcessor, PreTrainedTokenizerBase

from ..modeling.oov_maps import read_map
from .verbatim_masks import State, ValueMasks
from .verbatim_terms import Progress, TermMasks, terms_of
from .verbatim_tokens import ANY_UPPER, AROUND_SIGNS, vocabulary_of
from .verbatim_values import Values, comma_lists, forms, located

_LEFT_OF_A_CUT = re.compile("[-_/.,．\ufffd]*")


@dataclass(eq=False)
class _Node:
    """A state of one source's outputs, and where the ids seen so far have led from it."""

    state: State
    progress: Progress
    after: dict[int, "_Node"] = field(default_factory=dict)


class _Row:
    def __init__(self, source: str, values: ValueMasks, terms: TermMasks) -> None:
        self.source, self.values, self.terms = source, values, terms
        self.start = _Node(State(), Progress())
        self.nodes = {(self.start.state, self.start.progress): self.start}

    def walk(self, ids: list[int]) -> _Node:
        node = self.start
        for id_ in ids:
            node = node.after.get(id_) or self._step(node, id_)
        return node

    def _step(self, node: _Node, id_: int) -> _Node:
        state, progress = node.state, node.progress
        if token := self.values.token(state, id_):
            if self.terms.terms.listed:
                progress, _, _ = self.terms.terms.advance(progress, token.after(state.right))
            # A forced start, a rejected draft or a dead beam may have broken the rule already.
            state = self.values.advance(state, token) or State(ANY_UPPER, token.right, token.pending)
        node.after[id_] = self.nodes.setdefault((state, progress), _Node(state, progress))
        return node.after[id_]


class VerbatimLogitsProcessor(LogitsProcessor):
    """Lets `generate` write a number, an identifier or a listed term only if that row's source has it.

    It reads the output as decoding with `skip_special_tokens=True` will spell it. Pass the decoded texts through
    `finish`, which removes a value that the length limit has cut short.

    Args:
        tokenizer: The model's tokenizer, wrapped or plain.
        sources: The batch's texts, in order, without the prefix.
        source_oovs: The batch's OOV maps. By default, those of `sources`, which differ if the prefix has an OOV.
        terms: Words and phrases, in any case, that may be written only if the source has them.
        separators: Allow a number with another language's separators: `2.200,5` for `2,200.5`.
        no_repeat_ngram_size: N-gram blocking that lets a value, once begun, be finished. Give `generate` 0.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        sources: str | Sequence[str],
        *,
        source_oovs: str | Sequence[str] | None = None,
        terms: Iterable[str] = (),
        separators: bool = False,
        no_repeat_ngram_size: int | None = None,
    ) -> None:
        sources = [sources] if isinstance(sources, str) else list(sources)
        if not sources or not all(isinstance(source, str) for source in sources):
            raise ValueError(f"sources is {sources!r:.60}. Pass the batch's texts, as strings.")
        if source_oovs is None:
            has_slots = getattr(tokenizer, "max_oovs", 0)
            source_oovs = tokenizer(sources, verbose=False)["source_oovs"] if has_slots else ["[]"] * len(sources)
        maps = [source_oovs] if isinstance(source_oovs, str) else source_oovs
        if len(maps) != len(sources):
            raise ValueError(f"Got {len(sources)} sources and {len(maps)} OOV maps. Pass one map for each source.")

        self._vocabulary = vocabulary = vocabulary_of(tokenizer)
        self._terms, self._separators = terms_of(terms), separators
        self._glue = vocabulary.glue(tokenizer.clean_up_tokenization_spaces)
        self._end_id = tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
        self._blocking = NoRepeatNGramLogitsProcessor(no_repeat_ngram_size) if no_repeat_ngram_size else None
        self._rows = []
        for source, oov_map in zip(sources, maps, strict=True):
            slots = vocabulary.slots(tokenizer, read_map(oov_map))
            values = Values(source, separators, vocabulary.uncased, self._glue if self._glue is AROUND_SIGNS else None)
            masks = ValueMasks(vocabulary, slots, source, values, self._glue)
            self._rows.append(_Row(source, masks, TermMasks(self._terms, source)))

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        rows, width = self._rows_for(len(input_ids)), scores.shape[1]
        allowed = np.empty(scores.shape, dtype=bool)
        continuing = []
        for row, ids, into in zip(rows, input_ids.tolist(), allowed, strict=True):
            node = row.walk(ids)
            mask, going_on, may_end = row.values.choices(node.state)
            if self._terms.listed:
                mask = mask.copy()
                row.terms.restrict(mask, row.values.tables(node.state), node.progress, node.state.right)
                may_end = may_end and self._end_id is not None and bool(mask[self._end_id])
            into[: len(mask)], into[len(mask) :] = mask[:width], may_end
            continuing.append([id_ for id_ in going_on if id_ < width and mask[id_]])

        # A ceiling of plus or minus infinity. On a CPU, `where` and `masked_fill` take several times as long.
        ceiling = torch.from_numpy(allowed.view(np.uint8)).to(scores.device).to(scores.dtype).sub_(0.5).mul_(math.inf)
        guarded = torch.minimum(scores, ceiling, out=ceiling)
        if self._blocking is not None:
            guarded = self._blocking(input_ids, guarded)
            spared = [row for row, ids in enumerate(continuing) for _ in ids], [i for ids in continuing for i in ids]
            guarded[spared] = scores[spared]
        for stuck in (guarded.amax(1) <= torch.finfo(scores.dtype).min).nonzero().flatten().tolist():
            guarded[stuck] = self._way_out(scores[stuck], continuing[stuck])
        return guarded

    def _way_out(self, scores: Tensor, continuing: list[int]) -> Tensor:
        """Scores for a row whose allowed tokens have all been ruled out by other settings."""
        left = (scores > torch.finfo(scores.dtype).min).nonzero().flatten().tolist()
        silent = self._vocabulary.silent
        if len(left) == 1 and left[0] < len(silent) and silent[left[0]]:
            return scores  # The end token is forced at the length limit.
        if not continuing and self._end_id is None:
            return scores
        way_out = torch.full_like(scores, -math.inf)
        way_out[continuing[:1] or [self._end_id]] = scores.max() if left else 0.0
        return way_out

    def finish(self, texts: Sequence[str]) -> list[str]:
        """The decoded outputs, without any value or term that their sources lack, such as a number cut short."""
        if isinstance(texts, str):
            raise ValueError("Pass a list of outputs, as batch_decode returns it, not one string.")
        return [self._finish(row, text) for row, text in zip(self._rows_for(len(texts)), texts, strict=True)]

    def _finish(self, row: _Row, text: str) -> str:
        uncased, allowed = self._vocabulary.uncased, row.values.values.allowed
        if self._glue is AROUND_SIGNS:
            # These tokenizers decode `3.5` as `3. 5`, or in Chinese `5, 1987` as `5,1987`. The source says which.
            spellings = {value: row.source[place] for value, place in located(row.source, uncased, self._glue)}
            exact = Values(row.source, self._separators, uncased).allowed
            for value, place in reversed(located(text, uncased, self._glue)):
                if value in allowed and not exact.issuperset(part for part, _ in located(text[place], uncased)):
                    text = text[: place.start] + spellings.get(value, value) + text[place.stop :]
            allowed = exact
        while wrong := (
            [place for value, place in located(text, uncased) if value not in allowed]
            or [self._terms.place(term, text) for term in self._terms.find(text) if term not in row.terms.has]
        ):
            before, after = text[: wrong[-1].start], text[wrong[-1].stop :]
            if _LEFT_OF_A_CUT.fullmatch(after.rstrip()):
                text = before.rstrip("-/").rstrip()
            else:
                text = before + (after.lstrip(" ") if before[-1:] in ("", " ") else after)
        return text

    def _rows_for(self, count: int) -> list[_Row]:
        if count % len(self._rows):
            raise ValueError(
                f"The guard has {len(self._rows)} sources, and got {count} rows. Make a guard for each batch."
            )
        return [row for row in self._rows for _ in range(count // len(self._rows))]


def missing(source: str, output: str, *, terms: Iterable[str] = (), separators: bool = False) -> list[str]:
    """The source's numbers and identifiers that the output lacks, as the source spells them, and then its terms."""
    written = Values(output, separators, uncased=True).allowed
    written |= {part for value, parts in comma_lists(source, True).items() if value in written for part in parts}
    lacking: dict[str, str] = {}
    for value, place in located(source):
        if written.isdisjoint(forms(value.casefold(), separators=False) if value.islower() else [value.casefold()]):
            lacking.setdefault(value, source[place])
    listed = terms_of(terms)
    has = listed.find(output)
    return list(dict.fromkeys([*lacking.values(), *(listed.listed[t] for t in listed.find(source) if t not in has)]))


def take_settings(options: dict[str, Any]) -> dict[str, Any] | None:
    """Remove the pipeline's `verbatim...` options. The guard's keyword arguments, or `None` where it is off."""
    on, terms, separators = (options.pop(f"verbatim{name}", None) for name in ("", "_terms", "_separators"))
    if on is None:
        on = terms is not None or separators
    if not on:
        return None
    return {"terms": () if terms is None else terms, "separators": bool(separators)}
