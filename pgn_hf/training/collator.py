"""Collators that take rows of text, for any `Trainer`. One of them teaches exact copying."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from random import Random
from typing import Any

import torch
from transformers import BatchEncoding, DataCollatorForSeq2Seq, PreTrainedModel, PreTrainedTokenizerBase

from ..data.columns import MESSAGES
from ..data.reader import pair_of
from ..loading.chat import ChatTokenizer
from ..modeling.backbones import sizes_of
from .arguments import SWAP_SHARE
from .causal import set_template
from .examples import EPOCH, OPEN, Row, tokenize
from .swaps import Swapper, shared_words, words_of

_COUNTED_ROWS = 2000
_INPUTS = ("input_ids", "attention_mask", "labels")


class TextCollator(DataCollatorForSeq2Seq):
    """Tokenizes rows of text, and pads them. Rows that have `input_ids` are only padded."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, model: PreTrainedModel, **padding: Any) -> None:
        is_stock = model.config.no_copy or not model.config.is_encoder_decoder
        # Trainer saves this tokenizer in its checkpoints.
        super().__init__(tokenizer.backbone_tokenizer if is_stock else tokenizer, model, **padding)
        self._tokenize = partial(tokenize, tokenizer, model.config)
        self._end_ids = tokenizer.frame(True)[1] if getattr(model.config, "record_schema", None) else []

    def __call__(self, features: Sequence[Row], return_tensors: str | None = None) -> BatchEncoding:
        rows = features if "input_ids" in features[0] else self.examples(features)
        if self.model.config.is_encoder_decoder:
            inputs = [{name: row[name] for name in _INPUTS if name in row} for row in rows]
            batch = super().__call__(inputs, return_tensors)
        else:
            batch = self._pad_sequences(rows)
        # Only now, since mBART makes its decoder's first input of the last label.
        for labels in (batch["labels"][at] for at, row in enumerate(rows) if row.get(OPEN)):
            labels[torch.isin(labels, torch.tensor(self._end_ids))] = -100
        return batch

    def tokenize(self, rows: Iterable[Row]) -> list[Row]:
        """Examples with no swaps, as validation needs them."""
        return self._tokenize(list(rows))

    def examples(self, rows: Sequence[Row]) -> list[Row]:
        return self.tokenize(rows)

    def _pad_sequences(self, rows: Sequence[Row]) -> BatchEncoding:
        """On the right, whatever the tokenizer says: a decoder-only model counts positions from a row's start."""
        ids, sizes = [row["input_ids"] for row in rows], (self.padding, self.max_length, self.pad_to_multiple_of)
        batch = self.tokenizer.pad({"input_ids": ids}, *sizes, "right", True, "pt", verbose=False)
        fills = {"labels": -100} | ({} if self.model.config.no_copy else {"source_mask": 0})
        width = batch["input_ids"].shape[1]
        for name in filter(rows[0].__contains__, fills):
            batch[name] = torch.tensor([[*row[name], *[fills[name]] * (width - len(row[name]))] for row in rows])
        return batch


class SwappingCollator(TextCollator):
    """Tokenizes rows of `source` and `target` text, with shared words swapped for strange spellings in some of them.

    A row may have `messages` instead. Rows that have `input_ids`, as validation rows should, are only padded. Trainer
    needs `remove_unused_columns=False`. A decoder-only model's tokenizer gets a chat template, if it has none.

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
        is_causal = getattr(getattr(model, "config", None), "is_encoder_decoder", True) is False
        if not (is_causal or hasattr(tokenizer, "backbone_tokenizer")):
            raise ValueError(
                f"The first argument is a {type(tokenizer).__name__}. "
                "Pass the tokenizer that pgn_hf.add_copy_head returned, and then the model."
            )
        if not hasattr(model.config, "no_copy"):  # A stock model has no such setting.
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
        if is_causal:
            set_template(tokenizer)
            tokenizer = ChatTokenizer(getattr(tokenizer, "backbone_tokenizer", tokenizer), sizes_of(model).vocab)
        super().__init__(tokenizer, model, **padding)
        self.share, self.seed = share, seed
        self.swapper = Swapper([_texts(row)["source"] for row in counted])

    def tokenize(self, rows: Iterable[Row]) -> list[Row]:
        return super().tokenize(map(_texts, rows))

    def examples(self, rows: Sequence[Row]) -> list[Row]:
        texts = list(map(_texts, rows))
        examples = self._with_texts(texts)
        # Where a row isn't told the epoch, its company in the batch stands in for that.
        company = Random(ascii([(row["source"], row["target"]) for row in texts])).random()
        swapped = {}
        for at, row in enumerate(texts):
            random = Random(ascii((self.seed, rows[at].get(EPOCH, company), row["source"], row["target"])))
            if random.random() < self.share:
                swapped[at] = {**row, **self._swap(examples[at], random)}
        for at, new in zip(swapped, self._with_texts(list(swapped.values())), strict=True):
            if self._can_be_copied(new, examples[at]):
                examples[at] = new
        return examples

    def _with_texts(self, rows: Sequence[Row]) -> list[Row]:
        return [{**example, **row} for example, row in zip(self._tokenize(rows), rows, strict=True)]

    def _swap(self, example: Row, random: Random) -> Row:
        read, (source_length, target_length) = slice(*example["read"]), example["lengths"]
        source, target = self.swapper.swap(example["source"], example["target"], read, random)
        # A target about as long as its source, such as a translation, rests on all of its words.
        if source_length >= 2 * target_length:
            source = self.swapper.add_decoy(source, target, words_of(example["source"][read]), random)
        return {"source": source, "target": target}

    def _can_be_copied(self, new: Row, old: Row) -> bool:
        """A swap can push a word past a limit, or join it to other unknown characters on one side only."""
        unk = self.tokenizer.unk_token_id
        if new["labels"].count(unk) > old["labels"].count(unk) or new["target_truncated"] > old["target_truncated"]:
            return False
        return self._unread_words(new) <= self._unread_words(old)

    def _unread_words(self, example: Row) -> set[str]:
        source, target = example["source"], example["target"]
        return set(shared_words(source, target)).difference(shared_words(source[slice(*example["read"])], target))


def _texts(row: Row) -> Row:
    if MESSAGES in row and "target" not in row:
        return pair_of(row[MESSAGES], "A row")
    for name in "source", "target":
        if name not in row:
            raise ValueError(
                f"A training row has no {name!r}. Name the columns source and target, as with Dataset.rename_column, "
                "and give Trainer remove_unused_columns=False."
            )
        if not isinstance(row[name], str):
            raise ValueError(f"A row's {name} is {row[name]!r}, which is not a string. Fill it in or drop the row.")
    return {name: row[name] for name in ("source", "target", "history") if name in row}
