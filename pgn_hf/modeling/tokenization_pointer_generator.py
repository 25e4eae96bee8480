"""A backbone's tokenizer, extended by each source's own unknown pieces."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from transformers import BatchEncoding, PreTrainedTokenizerBase
from transformers.utils import to_py_obj

from .format_version import FORMAT_VERSION, check_format_version
from .oov_maps import maps_for_rows, write_map
from .pieces import TokenSpan
from .tokenizer_wrapper import TokenizerWrapper

Texts = str | Sequence[str]
_SURROGATE = re.compile("[\ud800-\udfff]")


class PointerGeneratorTokenizer(TokenizerWrapper):
    """Gives each OOV of a source a slot, and decodes slots to the source's own characters.

    Args:
        backbone_tokenizer: The wrapped model's tokenizer.
        first_oov_id: The extended id of slot 0. By default, the tokenizer's length.
        max_oovs: How many slots a source may use. With 0, the ids are the backbone's own.
        split_oovs: Give each character of a run of unknown ones its own slot, so that part of it can be copied.
    """

    settings = ("first_oov_id", "max_oovs", "split_oovs", "format_version")

    def __init__(
        self,
        backbone_tokenizer: PreTrainedTokenizerBase,
        first_oov_id: int | None = None,
        max_oovs: int = 512,
        split_oovs: bool = False,
        format_version: int = FORMAT_VERSION,
    ) -> None:
        check_format_version(format_version, "tokenizer")
        if max_oovs and backbone_tokenizer.unk_token is None:
            raise ValueError("This tokenizer has no unk_token, which stands in for a slot. Set one before wrapping it.")
        super().__init__(backbone_tokenizer)
        self.first_oov_id = len(self) if first_oov_id is None else first_oov_id
        self.max_oovs, self.split_oovs, self.format_version = max_oovs, split_oovs, format_version
        if self.first_oov_id < len(self):
            raise ValueError(
                f"first_oov_id is {first_oov_id}, but must be at least the tokenizer's {len(self)} tokens."
            )

    def __call__(
        self,
        text: Texts | None = None,
        text_pair: None = None,
        text_target: Texts | None = None,
        *,
        source_oovs: Texts | None = None,
        add_special_tokens: bool = True,
        padding: bool | str = False,
        truncation: bool | str | None = None,
        max_length: int | None = None,
        max_target_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        padding_side: str | None = None,
        return_tensors: str | None = None,
        return_attention_mask: bool | None = None,
        return_token_type_ids: bool | None = None,
        return_offsets_mapping: bool = False,
        return_length: bool = False,
        return_truncated: bool = False,
        split_special_tokens: bool = False,
        verbose: bool = True,
    ) -> BatchEncoding:
        """Encode sources, targets or both, with the arguments of any tokenizer. Sources add `source_oovs`.

        Targets that come without their sources need those sources' `source_oovs`. `return_truncated` adds the flags
        `source_truncated` and `target_truncated`, and `verbose=False` leaves warning of lost text to the caller.
        """
        if text_pair is not None:
            raise ValueError("A source is one text. Join the two into one string, and pass targets as text_target=.")
        if text is None and text_target is None:
            raise ValueError("Pass text, text_target or both.")
        single = isinstance(text_target if text is None else text, str)
        cuts = truncation not in (False, "do_not_truncate") and bool(truncation or (max_length and not padding))
        sides: dict[str, dict[str, list[Any]]] = {}
        maps: list[list[str]] | None = None
        for side, given, length in (
            ("source", text, max_length),
            ("target", text_target, max_target_length or max_length),
        ):
            if given is None:
                continue
            texts, is_target = _as_list(given, side), side == "target"
            if not is_target:
                maps = [[] for _ in texts]
            elif text is None and source_oovs is not None:
                maps = maps_for_rows(source_oovs, len(texts))
            if maps is not None and len(maps) != len(texts):
                raise ValueError(f"Got {len(maps)} sources and {len(texts)} targets. Pass one target for each source.")
            limit = (length or self.model_max_length) if cuts else None
            rows = self._encode(texts, is_target, maps, limit, add_special_tokens, split_special_tokens, verbose)
            masked = return_attention_mask is not False
            padded = self.backbone_tokenizer.pad(
                {"input_ids": rows["input_ids"]},
                padding,
                length,
                pad_to_multiple_of,
                padding_side,
                masked,
                verbose=False,
            )
            sides[side] = rows | {"length": [len(ids) for ids in rows["input_ids"]]} | dict(padded)

        first = sides.get("source") or sides["target"]
        fields: dict[str, Any] = {key: first[key] for key in ("input_ids", "attention_mask") if key in first}
        if len(sides) == 2:
            fields["labels"] = sides["target"]["input_ids"]
        if return_token_type_ids:
            fields["token_type_ids"] = [[0] * len(ids) for ids in first["input_ids"]]
        if return_offsets_mapping:
            left = (padding_side or self.padding_side) == "left"
            gaps = ([(0, 0)] * (len(ids) - n) for ids, n in zip(first["input_ids"], first["length"], strict=True))
            fields["offset_mapping"] = [g + s if left else s + g for g, s in zip(gaps, first["spans"], strict=True)]
        if return_length:
            fields["length"] = first["length"]
        if return_truncated:
            fields |= {f"{side}_truncated": rows["truncated"] for side, rows in sides.items()}
        if single and return_tensors is None:
            fields = {key: rows[0] for key, rows in fields.items()}
        encoding = BatchEncoding(fields, tensor_type=return_tensors)
        if text is not None:
            written = [write_map(oovs) for oovs in maps or []]
            encoding["source_oovs"] = written[0] if single and return_tensors is None else written
        return encoding

    def encode(self, text: str, *args: Any, **kwargs: Any) -> Any:
        return self(text, *args, **kwargs)["input_ids"]

    def find_oovs(self, text: str) -> list[str]:
        """The pieces of a text that the backbone's tokenizer would lose, each once, whatever `max_oovs` is."""
        (tokens,) = self.finder.tokens([text], target=False)
        pieces = self.finder.with_oovs(text, tokens, self.split_oovs, self.finder.control_ids)
        return list(dict.fromkeys(text[piece.start : piece.end] for piece in pieces if piece.id is None))

    def pad(self, encoded_inputs: Any, *args: Any, **kwargs: Any) -> BatchEncoding:
        """The backbone's `pad`, with `source_oovs` kept out of the tensors."""
        if not isinstance(encoded_inputs, Mapping):
            encoded_inputs = {key: [row[key] for row in encoded_inputs] for key in encoded_inputs[0]}
        fields = {key: value for key, value in encoded_inputs.items() if key != "source_oovs"}
        padded = self.backbone_tokenizer.pad(fields, *args, **kwargs)
        if "source_oovs" in encoded_inputs:
            padded["source_oovs"] = encoded_inputs["source_oovs"]
        return padded

    def decode(self, token_ids: Any, *args: Any, **kwargs: Any) -> Any:
        """Decode one row with its source's map, or with the `source` itself. The arguments are `batch_decode`'s."""
        ids = to_py_obj(token_ids)
        if isinstance(ids, list) and ids and isinstance(ids[0], list):
            return self.batch_decode(ids, *args, **kwargs)
        return self.batch_decode([ids], *args, **kwargs)[0]

    def batch_decode(
        self,
        sequences: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
        *,
        source_oovs: Texts | None = None,
        sources: Texts | None = None,
        **kwargs: Any,
    ) -> list[str]:
        """Decode rows with one map, or one text, per source. Without either, a slot shows as `<oov-0>`."""
        sources = kwargs.get("source", sources)
        rows = [[row] if isinstance(row, int) else row for row in to_py_obj(sequences)]
        if source_oovs is None and sources is not None:
            source_oovs = self(sources, verbose=False)["source_oovs"]
        maps = None if source_oovs is None else maps_for_rows(source_oovs, len(rows))
        if maps is None and any(id_ >= self.first_oov_id for row in rows for id_ in row):
            warnings.warn(
                "These ids hold copied pieces, which show as <oov-N> without their map. "
                "Decode with source_oovs=batch['source_oovs'], or with sources=texts.",
                stacklevel=2,
            )
        skipped = {-100, *(self.all_special_ids if skip_special_tokens else ())}
        if clean_up_tokenization_spaces is None:
            clean_up_tokenization_spaces = self.clean_up_tokenization_spaces
        texts, size, first = [], len(self), self.first_oov_id
        for number, row in enumerate(rows):
            # An output layer can be wider than its tokenizer. The ids in between have no text.
            ids = [id_ for id_ in row if id_ not in skipped and not size <= id_ < first]
            slots = {position: id_ - first for position, id_ in enumerate(ids) if id_ >= first}
            tokens = self.convert_ids_to_tokens(ids)
            if maps is not None and slots and max(slots.values()) >= len(maps[number]):
                raise ValueError(
                    f"Row {number} uses slot {max(slots.values())}, but its map has {len(maps[number])} OOVs. "
                    "Pass the map of the source that this row was written from: one for each source, in order."
                )
            oovs = {position: maps[number][slot] if maps else tokens[position] for position, slot in slots.items()}
            texts.append(self.finder.joiner.join(tokens, oovs, clean_up_tokenization_spaces))
        return texts

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        ids = to_py_obj(ids)
        if isinstance(ids, int):
            return self.convert_ids_to_tokens([ids])[0]
        skipped = set(self.all_special_ids if skip_special_tokens else ())
        ids = [id_ for id_ in ids if id_ not in skipped]
        size, first = len(self), self.first_oov_id
        known = iter(self.backbone_tokenizer.convert_ids_to_tokens([id_ for id_ in ids if id_ < size]))
        # Like a fast tokenizer, this has None for the ids by which an output layer is wider.
        return [next(known) if id_ < size else None if id_ < first else f"<oov-{id_ - first}>" for id_ in ids]

    def _encode(
        self,
        texts: list[str],
        is_target: bool,
        maps: list[list[str]] | None,
        limit: int | None,
        add_special_tokens: bool,
        split_special_tokens: bool,
        verbose: bool,
    ) -> dict[str, list[Any]]:
        """Extended ids of one side. Sources fill their `maps` in, and targets only read them."""
        before, after = self.frame(is_target) if add_special_tokens else ([], [])
        room = None if limit is None else limit - len(before) - len(after)
        if room is not None and room < 1:
            raise ValueError(
                f"A length limit of {limit} leaves no room for text. Raise it above {len(before + after)}."
            )
        lost_ids = self.finder.control_ids | set(self.all_special_ids if split_special_tokens else ())
        rows: dict[str, list[Any]] = {"input_ids": [], "spans": [], "truncated": []}
        unslotted = 0
        for number, pieces in enumerate(self.finder.tokens(texts, is_target, split_special_tokens)):
            text = texts[number]
            if self.max_oovs:
                pieces = self.finder.with_oovs(text, pieces, self.split_oovs, lost_ids)
            rows["truncated"].append(room is not None and len(pieces) > room)
            if room is not None:
                pieces = pieces[-room:] if self.truncation_side == "left" else pieces[:room]
            ids = self._number(text, pieces, maps[number] if maps else [], may_add=not is_target)
            unslotted += bool(self.max_oovs) and self.finder.unk_id in ids
            rows["input_ids"].append(before + ids + after)
            rows["spans"].append([(0, 0)] * len(before) + [piece[1:] for piece in pieces] + [(0, 0)] * len(after))

        of_rows = f"of {len(texts)} {'targets' if is_target else 'sources'}"
        if verbose and any(rows["truncated"]):
            warnings.warn(f"Cut {sum(rows['truncated'])} {of_rows} to {limit} tokens.", stacklevel=3)
        if verbose and unslotted and not is_target:
            warnings.warn(
                f"{unslotted} {of_rows} have more OOVs than max_oovs={self.max_oovs}, and the rest can't be copied. "
                "Raise max_oovs in add_copy_head.",
                stacklevel=3,
            )
        if verbose and unslotted and maps is None:
            warnings.warn(
                f"{unslotted} {of_rows} have unknown pieces, which can't be copied without their source. "
                "Call tokenizer(sources, text_target=targets), or pass source_oovs= with the targets.",
                stacklevel=3,
            )
        return rows

    def _number(self, text: str, pieces: list[TokenSpan], oovs: list[str], may_add: bool) -> list[int]:
        slots = {oov: slot for slot, oov in enumerate(oovs)}
        # A target may spell a piece in another form or case than its source.
        alike = {self.finder.key(oov): slot for oov, slot in reversed(slots.items())}
        ids = []
        for id_, start, end in pieces:
            if id_ is None:
                oov = text[start:end]
                if may_add and oov not in slots and len(oovs) < self.max_oovs:
                    slots[oov] = len(oovs)
                    oovs.append(oov)
                slot = slots[oov] if oov in slots else alike.get(self.finder.key(oov))
                id_ = self.finder.unk_id if slot is None else self.first_oov_id + slot
            ids.append(id_)
        return ids


def _as_list(texts: Texts, side: str) -> list[str]:
    rows = [texts] if isinstance(texts, str) else list(texts)
    for number, text in enumerate(rows):
        if not isinstance(text, str):
            raise ValueError(
                f"The {side} in row {number} is {text!r}, which is not a string. Fill it in or drop the row."
            )
        if _SURROGATE.search(text):
            raise ValueError(f"The {side} {text[:40]!a} holds bytes that are not text. Convert it to UTF-8.")
    return rows
