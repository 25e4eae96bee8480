"""A collator that teaches exact copying, for any `Trainer`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from random import Random
from typing import Any

from transformers import BatchEncoding, DataCollatorForSeq2Seq, PreTrainedModel, PreTrainedTokenizerBase

from .arguments import SWAP_SHARE
from .batches import EPOCH
from .encoding import tokenize
from .swaps import Swapper, shared_words, words_of

_COUNTED_ROWS = 2000
_INPUTS = ("input_ids", "attention_mask", "labels")

Row = Mapping[str, Any]


class SwappingCollator(DataCollatorForSeq2Seq):
    """Tokenizes rows of `source` and `target` text, with shared words swapped for strange spellings in some of them.

    Rows that have `input_ids`, as validation rows should, are only padded. Trainer needs `remove_unused_columns=False`.

    Args:
        tokenizer, model: What `add_copy_head` returned. The model's config gives the prefix and the lengths.
        train_rows: The first of them tell which words are too common to swap.
        share: The share of the rows in which to swap.
        seed: The swaps depend only on it and the rows of the batch, so a resumed run meets the same ones.
        padding: Any other argument of `DataCollatorForSeq2Seq`.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        model: PreTrainedModel,
        train_rows: Iterable[Row],
        *,
        share: float = SWAP_SHARE,
        seed: int = 0,
        **padding: Any,
    ) -> None:
        if not hasattr(tokenizer, "backbone_tokenizer"):
            raise ValueError(
                f"The first argument is a {type(tokenizer).__name__}. "
                "Pass the tokenizer that pgn_hf.add_copy_head returned, and then the model."
            )
        if getattr(model.config, "no_copy", True):  # A stock model has no such setting.
            raise ValueError(f"{type(model).__name__} has no copy head. Wrap it with pgn_hf.add_copy_head first.")
        if not 0 <= share <= 1:
            raise ValueError(f"share is {share}, but must be from 0 to 1.")
        counted = list(islice(train_rows, _COUNTED_ROWS))
        if not all(isinstance(row, Mapping) for row in counted):
            raise ValueError(
                f"train_rows is a {type(train_rows).__name__} that yields no rows. "
                "Pass one split's Dataset, or a list of dicts with source and target."
            )
        if any("input_ids" in row for row in counted):
            raise ValueError("The training rows have input_ids, so nothing would be swapped. Pass them as text.")
        super().__init__(tokenizer, model, **padding)
        self.config, self.share, self.seed = model.config, share, seed
        self.swapper = Swapper([_texts(row)[0] for row in counted])

    def __call__(self, features: Sequence[Row], return_tensors: str | None = None) -> BatchEncoding:
        rows = features if "input_ids" in features[0] else self._swapped(features)
        return super().__call__([{name: row[name] for name in _INPUTS if name in row} for row in rows], return_tensors)

    def _swapped(self, features: Sequence[Row]) -> list[Row]:
        pairs = [_texts(row) for row in features]
        rows = self._tokenize(pairs)
        # A collator isn't told the epoch, but each epoch puts a row in other company.
        company = Random(ascii(pairs)).random()
        swapped = {}
        for at, (source, target) in enumerate(pairs):
            random = Random(ascii((self.seed, features[at].get(EPOCH, company), source, target)))
            if random.random() < self.share:
                swapped[at] = self._swap(source, target, rows[at], random)
        for at, row in zip(swapped, self._tokenize(list(swapped.values())), strict=True):
            if self._can_be_copied(row, swapped[at], rows[at], pairs[at]):
                rows[at] = row
        return rows

    def _swap(self, source: str, target: str, row: Row, random: Random) -> tuple[str, str]:
        read = self._read(row)
        new_source, target = self.swapper.swap(source, target, read, random)
        # A target about as long as its source, such as a translation, rests on all of its words.
        if len(row["input_ids"]) >= 2 * len(row["labels"]):
            new_source = self.swapper.add_decoy(new_source, target, words_of(source[read]), random)
        return new_source, target

    def _tokenize(self, pairs: list[tuple[str, str]]) -> list[Row]:
        sources, targets = [source for source, _ in pairs], [target for _, target in pairs]
        columns = tokenize(self.tokenizer, self.config, sources, targets, return_offsets_mapping=True)
        return [{name: column[at] for name, column in columns.items()} for at in range(len(pairs))]

    def _read(self, row: Row) -> slice:
        """The characters of a source that truncation has left."""
        spans, before = list(filter(any, row["offset_mapping"])) or [(0, 0)], len(self.config.prefix)
        return slice(max(spans[0][0] - before, 0), max(spans[-1][1] - before, 0))

    def _can_be_copied(self, new: Row, new_pair: tuple[str, str], old: Row, old_pair: tuple[str, str]) -> bool:
        """A swap can push a word past a limit, or join it to other unknown characters on one side only."""
        unk = self.tokenizer.unk_token_id
        if new["labels"].count(unk) > old["labels"].count(unk) or new["target_truncated"] > old["target_truncated"]:
            return False
        unread = [
            set(shared_words(source, target)).difference(shared_words(source[self._read(row)], target))
            for row, (source, target) in ((new, new_pair), (old, old_pair))
        ]
        return unread[0] <= unread[1]


def _texts(row: Row) -> tuple[str, str]:
    for name in "source", "target":
        if name not in row:
            raise ValueError(
                f"A training row has no {name!r}. Name the columns source and target, as with Dataset.rename_column, "
                "and give Trainer remove_unused_columns=False."
            )
        if not isinstance(row[name], str):
            raise ValueError(f"A row's {name} is {row[name]!r}, which is not a string. Fill it in or drop the row.")
    return row["source"], row["target"]
