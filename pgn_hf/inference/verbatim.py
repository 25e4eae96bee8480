"""The verbatim guard for a `generate` of one's own, and what an output lacks of its source."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..constraints.options import rules_for
from ..constraints.processor import ConstraintProcessor
from ..constraints.protocol import Constraint
from ..constraints.terms import terms_of
from ..constraints.values import Values
from ..constraints.verbatim import lacking
from ..modeling.oov_maps import read_map


class VerbatimLogitsProcessor(ConstraintProcessor):
    """Lets `generate` write a number, an identifier or a listed term only if that row's source has it.

    It reads the output as decoding with `skip_special_tokens=True` will spell it, and not a prompt before it. Pass the
    decoded texts through `finish`, which removes a value that the length limit has cut short.

    Args:
        tokenizer: The model's tokenizer, wrapped or plain.
        sources: The batch's texts, in order, without the prefix.
        source_oovs: The batch's OOV maps. By default, those of `sources`, which differ if the prefix has an OOV.
        terms: Words and phrases, in any case, that may be written only if the source has them.
        separators: Allow a number with another language's separators or clock: `2.200,5` for `2,200.5`.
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

        rules = rules_for({"verbatim": True, "verbatim_terms": terms, "verbatim_separators": separators})
        by_source = [
            [rule(tokenizer, source, read_map(oov_map)) for rule in rules]
            for source, oov_map in zip(sources, maps, strict=True)
        ]
        super().__init__(tokenizer, by_source, no_repeat_ngram_size)
        self._prompt: Tensor | None = None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        # `generate` doesn't say where an output starts, but its first call has only the prompt, or the start token.
        if self._prompt is None or not input_ids[:, : self._prompt.shape[1]].equal(self._prompt):
            self._prompt = input_ids.clone()
        length = self._prompt.shape[1]
        # N-gram blocking counts a start token, and must not forbid copying from a prompt.
        return self.restrict(self.follow(input_ids[:, length:].tolist()), input_ids[:, length - 1 :], scores)

    def finish(self, texts: Sequence[str]) -> list[str]:
        """The decoded outputs, without what a mask can't prevent, such as a number that the length limit cut short."""
        if isinstance(texts, str):
            raise ValueError("Pass a list of outputs, as batch_decode returns it, not one string.")
        return [_cleaned(text, guards) for text, guards in zip(texts, self.constraints_of(len(texts)), strict=True)]


def missing(source: str, output: str, *, terms: Iterable[str] = (), separators: bool = False) -> list[str]:
    """The source's numbers and identifiers that the output lacks, as the source spells them, and then its terms."""
    return lacking(source, output, Values(source, separators), terms_of(terms))


def _cleaned(text: str, guards: Sequence[Constraint[Any]]) -> str:
    for guard in guards:
        text, _ = guard.finish(text)
    # Taking one out can join its neighbours into another.
    while spans := [each["span"] for guard in guards for each in guard.report(text).notes if each["span"]]:
        start, end = max(spans)
        before, after = text[:start], text[end:]
        text = before + (after.lstrip(" ") if before[-1:] in ("", " ") else after) if after else before.rstrip()
    return text
