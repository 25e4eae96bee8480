"""Scoring a model, or a user's file of predictions: all of `evaluate`, and the end of `train`."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import torch
from datasets import Dataset
from datasets.utils import tqdm
from torch.nn import functional as F
from transformers import PreTrainedTokenizerBase

from ..data.columns import RESULT_COLUMNS, Wanted, column_key, listed
from ..data.labelled import LabelledTable, read_labelled
from ..data.pairs import Pairs, usable_pairs
from ..data.reader import Rows, read_records, rows_of
from ..data.text import FilePath, display_name, read_lines
from ..jobs.inputs import check_rows, holds_table
from ..records.schema import Schema
from ..tasks.base import TaskPipeline
from ..tasks.extraction import ExtractionPipeline
from ..text.prompt import Prompt
from . import metrics
from .arguments import LSTM
from .causal import in_stretches
from .examples import prompt_of, tokenize
from .record_evaluation import extracted, references, score_records
from .splits import read_for, schema_for


def evaluate(
    path: FilePath | None,
    reader: dict[str, Any],
    load: Callable[..., TaskPipeline] | None,
    *,
    model: str | None = None,
    no_target: bool = False,
    predictions: FilePath | None = None,
    prediction_column: str | None = None,
    stem: bool = False,
    schema: FilePath | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score `predictions`, or else what the pipeline of `load` writes with `options`. `model` is its name.

    `path` and `reader` go to `read_rows`. A table of predictions may stand for them.
    """
    encoding = reader.get("encoding")
    model = f"./{model}" if model == LSTM else model  # Only `train` takes that name for a new model.
    check_rows(path, reader.get("target_path"), predictions, encoding=encoding)
    if known := schema_for(model, schema):
        if no_target or stem:
            raise ValueError("`no_target` and `stem` are for texts, and these are records. Drop them.")
        if predictions:
            return _score_table(path, reader, known, predictions, prediction_column)
        if path is None and reader.get("dataset") is None:
            raise ValueError("Give `input` or `dataset`, with the texts and their records.")
        assert load is not None
        pairs, _ = usable_pairs(LabelledTable(path, known, **reader).labels())
        records = [result["record"] for result in extracted(load(ExtractionPipeline), pairs, known, **options)]
        return score_records(records, pairs, known)
    if "threshold" in options:
        raise ValueError("`threshold` is for records. Give a `schema`, or a model that has one.")
    is_table = predictions and (prediction_column or holds_table(predictions, encoding, _Predictions(RESULT_COLUMNS)))
    if path is None and reader.get("dataset") is None:
        if not is_table:
            raise ValueError("Give `input` or `dataset`, with the sources and targets.")
        path = predictions
    rows = read_for(None if predictions else model, path, no_target, **reader)
    pairs, kept = usable_pairs(rows)
    if predictions is None:
        assert load is not None
        pipe = load()
        if pairs.is_plain:
            return perplexities(pipe, in_stretches(pairs, pipe.tokenizer, pipe.model.config.max_source_length))
        return score(predict(pipe, pairs, **options), pairs, pipe.tokenizer, stem=stem)
    texts = (
        _read_table(predictions, prediction_column, rows, encoding)
        if is_table
        else _read_lines(predictions, rows, encoding)
    )
    return score(list(compress(texts, kept)), pairs, load().tokenizer if load else None, stem=stem)


def _score_table(
    path: FilePath | None, reader: dict[str, Any], schema: Schema, predictions: FilePath, column: str | None
) -> dict[str, Any]:
    """With no other input, the labels are those that `extract` kept beside its own records."""
    if path in (None, predictions) and reader.get("dataset") is None:
        table = LabelledTable(predictions, schema, **reader | {"target_column": None})
        ours = column or table.groups[-1]
        earlier = [group for group in table.groups if group != ours]
        if not (reader.get("target_column") or earlier):
            raise ValueError(f"{table.input.name} has one record a row. Give `input`, with the right ones.")
        given, wanted = table.rows(ours), table.rows(reader.get("target_column") or earlier[-1])
    else:
        wanted = LabelledTable(path, schema, **reader).labels()
        of_file = {name: reader[name] for name in ("encoding", "source_columns") if name in reader}
        given = read_labelled(predictions, schema, target_column=column, **of_file)
        _check_count(len(given.table), given.name, wanted)
        _check_same_rows({name: _cells(given.table, name) for name in given.source_columns}, given.name, wanted)
    records = references(Pairs(given.pairs(), given.name), schema)
    return score_records(records, Pairs(wanted.pairs(), wanted.name), schema)


def predict(pipe: TaskPipeline, pairs: Pairs, **options: Any) -> list[str]:
    """One output for each row, however many the checkpoint asks for: of beams, the best."""
    options = {"num_return_sequences": 1} | options
    inputs = [_input(prompt_of(row, pipe.model.config)) for row in pairs.rows.to_list()]
    with tqdm(desc="Generating", total=len(pairs.rows), unit="text", leave=False, delay=1) as progress:
        outputs = pipe.stream(inputs, on_batch=progress.update, **options)
        return [output["generated_text"] for output in outputs]


def _input(prompt: Prompt) -> str | list[dict[str, str]]:
    turns = (*prompt.history, ("user", prompt.source))
    return [{"role": role, "content": content} for role, content in turns] if prompt.history else prompt.source


@torch.no_grad()
def perplexities(pipe: TaskPipeline, texts: Pairs) -> dict[str, Any]:
    """Of plain texts, each read on its own: with the head, and of the model's backbone alone."""
    model, tokens, losses = pipe.model, 0, torch.zeros(2, dtype=torch.float64)
    for row in tqdm(texts.rows, "Scoring", leave=False, delay=1):
        (example,) = tokenize(pipe.tokenizer, model.config, [row])
        ids = torch.tensor([example["input_ids"]], device=pipe.device)
        for at, scorer in enumerate((model, model.backbone)):
            losses[at] += F.cross_entropy(
                scorer(ids, use_cache=False).logits[0, :-1].float(), ids[0, 1:], reduction="sum"
            ).item()
        tokens += ids.shape[1] - 1
    ours, bare = (round(each, 2) for each in (losses / tokens).exp().tolist())
    return {"rows": len(texts.rows), "tokens": tokens, "perplexity": ours, "backbone_perplexity": bare}


def score(
    predictions: list[str], pairs: Pairs, tokenizer: PreTrainedTokenizerBase | None, **options: Any
) -> dict[str, Any]:
    """`metrics.report`, and how many OOVs the targets have. Only a tokenizer can say what is an OOV."""
    columns = pairs.rows[:]
    if tokenizer is None:
        return metrics.report(predictions, columns["target"], columns["source"], **options)
    oovs = [tokenizer.find_oovs(target) for target in columns["target"]]
    report = metrics.report(predictions, columns["target"], columns["source"], oovs, **options)
    return {"rows": report["rows"], "target_oovs": sum(map(len, oovs))} | report


@dataclass(frozen=True)
class _Predictions(Wanted):
    """`sources` has the names that the column of predictions may have."""

    def evidence(self, cells: Iterable[str]) -> int:
        return 2 * bool(self._found(cells))

    def choose(self, columns: Sequence[str], name: str) -> tuple[tuple[str, ...], None]:
        found = [column for column in columns if (column,) == self.sources] or self._found(columns)
        if not found:
            raise ValueError(
                f"{name} has no column {' or '.join(map(repr, self.sources))}. "
                f"Its columns are {listed(columns)}. Give one to `prediction_column`."
            )
        if len(self.sources) > 1:  # A command that finds its column's name taken adds a number.
            found += [column for column in columns if column == f"{found[0]}_2"]
        if len(found) > 1:
            raise ValueError(f"{name} has both {found[0]} and {found[1]}. Name one with `prediction_column`.")
        return (found[0],), None

    def _found(self, columns: Iterable[str]) -> list[str]:
        keys = set(map(column_key, self.sources))
        return [column for column in columns if column_key(column) in keys]


def _read_table(path: FilePath, column: str | None, inputs: Rows, encoding: str | None) -> list[str]:
    """With no `column`, take the one that a command wrote. A target may have such a name too, and is never taken."""
    usual = tuple(name for name in RESULT_COLUMNS if name not in (*inputs.source_columns, inputs.target_column))
    renamed = tuple(f"{name}_2" for name in RESULT_COLUMNS if name not in usual)
    wanted, name = _Predictions((*usual, *renamed) if column is None else (column,)), display_name(path)
    rows = rows_of(read_records(path, wanted, encoding), wanted, name)
    table, (column,) = rows.table, rows.source_columns
    _check_count(len(table), name, inputs)
    _check_same_rows({other: _cells(table, other) for other in table.column_names if other != column}, name, inputs)
    return [cell.strip() for cell in table[column][:]]


def _read_lines(path: FilePath, inputs: Rows, encoding: str | None) -> list[str]:
    predictions = list(read_lines(path, encoding))
    while len(predictions) > len(inputs.table) and not predictions[-1].strip():
        predictions.pop()
    _check_count(len(predictions), display_name(path), inputs)
    return predictions


def _check_count(count: int, name: str, inputs: Rows) -> None:
    if count != len(inputs.table):
        raise ValueError(
            f"{name} has {count:,} predictions and {inputs.name} has {len(inputs.table):,} rows. "
            "Give one for each row, in order, even if it is empty."
        )


def _check_same_rows(theirs: dict[str, list[str]], name: str, inputs: Rows) -> None:
    """The other columns of a table show which rows it is for: their sources or, failing those, an id or a target."""
    ours = {column: _cells(inputs.table, column) for column in inputs.table.column_names}
    namesakes = [(mine, its) for mine in ours for its in theirs if column_key(mine) == column_key(its)]
    twins = [(mine, its) for mine, its in namesakes if mine in inputs.source_columns]
    if not twins and len(inputs.source_columns) == 1:
        # A command calls the lines of a plain text `source`, and a user may have renamed a column.
        (mine,) = inputs.source_columns
        sources = set(ours[mine])
        twins = [(mine, its) for its in theirs if its == "source" or 2 * len(sources & set(theirs[its])) > len(sources)]
    for mine, its in twins or namesakes:
        for number, (wanted, found) in enumerate(zip(ours[mine], theirs[its], strict=True), 1):
            if wanted != found:
                raise ValueError(
                    f"{name} is not for the rows of {inputs.name}: in data row {number:,}, its {its!r} is "
                    f"{found[:60]!r}, and not {wanted[:60]!r}. Give both the same rows in the same order, "
                    "or leave out `input` to score the table's own rows."
                )


def _cells(table: Dataset, column: str) -> list[str]:
    return [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in table[column][:]]
