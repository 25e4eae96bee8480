"""What is wanted of a table: above all, which columns hold the source and the target."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

USUAL_PAIRS = (
    ("source", "target"),
    ("text", "summary"),
    ("article", "highlights"),
    ("content", "title"),
    ("正文", "摘要"),
    ("document", "summary"),
    ("dialogue", "summary"),
    ("input", "output"),
    ("src", "tgt"),
    ("原文", "摘要"),
    ("内容", "标题"),
)
# What `generate`, `summarize` and `translate` call their text.
RESULT_COLUMNS = ("generated_text", "summary_text", "translation_text")
MESSAGES = "messages"
"""A column of conversations, each with a source and its target."""
_ARGUMENTS = {"source": "`source_columns`", "target": "`target_column`"}

# Where a row is ("train.csv, line 7"), and its values by column.
Record = tuple[str, dict[str, object]]


@dataclass(frozen=True)
class Wanted:
    """What the user said about a table. What is left unsaid must be plain from the file."""

    sources: tuple[str, ...] = ()
    target: str | None = None
    need_target: bool = False
    sheet: str | None = None
    repeated_headers: str | None = None
    pad_rows: bool = False
    may_be_plain: bool = False
    """A file that has nothing but texts needs no target."""
    header_is_optional: ClassVar[bool] = False
    """With no header, the columns are numbered."""

    def __post_init__(self) -> None:
        if self.repeated_headers not in (None, "skip", "keep"):
            raise ValueError(f"`repeated_headers` is {self.repeated_headers!r}. Give 'skip' or 'keep'.")

    @property
    def uses_target(self) -> bool:
        return self.need_target or self.target is not None

    def choose(self, columns: Sequence[str], name: str) -> tuple[tuple[str, ...], str | None]:
        """Return the source columns and the target column, spelled as in `columns`."""
        if self._takes_messages(columns):
            return (MESSAGES,), MESSAGES
        sources = tuple(_named(source, "source", columns, name) for source in self.sources)
        target = None if self.target is None else _named(self.target, "target", columns, name)
        free = [column for column in columns if column not in (*sources, target)]

        # A whole pair goes first: beside `text` and `summary`, a column `source` names a newspaper.
        source_keys = set(map(column_key, sources or free))
        target_keys = set(map(column_key, free if target is None else [target]))
        whole = [pair for pair in USUAL_PAIRS if pair[0] in source_keys and pair[1] in target_keys]
        usual_sources, usual_targets = zip(*whole[:1] or USUAL_PAIRS, strict=True)

        if not sources:
            found = [column for column in free if column_key(column) in usual_sources]
            found = found or [column for column in free if column_key(column) == "context"]  # That of a question.
            sources = (_only(found, "source", columns, name),)
        if target is None:
            found = [column for column in free if column_key(column) in usual_targets]
            if self.need_target and not found and any(column.partition(".")[0] == "record" for column in free):
                raise ValueError(f"{name} has records, and no targets. Give their `schema`.")
            if (self.need_target and not (self.may_be_plain and len(columns) == 1)) or len(found) == 1:
                target = _only(found, "target", columns, name)
        return sources, target

    def evidence(self, cells: Iterable[str]) -> int:
        """How much a row looks like the header: 0, 1 for a usual source name, 2 for a pair or the user's own names."""
        keys = set(map(column_key, cells))
        if self._takes_messages(keys):
            return 2
        if self.sources:
            return 2 * keys.issuperset(map(column_key, self.sources))
        if keys.isdisjoint(source for source, _ in USUAL_PAIRS):
            return 0
        targets = [target for _, target in USUAL_PAIRS] if self.target is None else [column_key(self.target)]
        return 1 if keys.isdisjoint(targets) else 2

    def check_source(self, sample: dict[str, list[str]], source: str, target: str | None, name: str) -> None:
        """A usual name proves little: `source` may hold a newspaper's name. `sample` has each column's first cells."""
        if self.sources or source == MESSAGES:
            return
        is_pair = has_usual_pair([source, target or ""])
        # These are often the longer text: a target, a question, and what an earlier run wrote.
        known = {"question", target if self.uses_target or is_pair else None}
        if is_an_output(sample):
            known |= {*RESULT_COLUMNS, "answer", "notes", "support", "trace"}
        lengths = {column: sum(map(_prose_length, set(cells))) for column, cells in sample.items()}
        is_doubtful = column_key(source) == "source" and not is_pair
        for column in sorted(sample.keys() - known, key=lambda column: (-lengths[column], column)):
            if lengths[column] > (1 if is_doubtful else 2) * lengths[source] or column_key(column) == "body":
                raise ValueError(
                    f"{name}: the text could be the column {source!r}, which starts with {sample[source][0][:40]!r}, "
                    f"or {column!r}. Give `source_columns` {column!r} or {source!r}."
                )

    def _takes_messages(self, columns: Collection[str]) -> bool:
        is_unsaid = self.sources in ((), (MESSAGES,)) and self.target is None
        return (
            self.need_target
            and is_unsaid
            and MESSAGES in columns
            and (bool(self.sources) or not has_usual_pair(columns))
        )


def is_an_output(columns: Collection[str]) -> bool:
    """Whether a command wrote a table with these columns."""
    return any(name in columns for name in RESULT_COLUMNS) or {"answer", "notes"}.issubset(columns)


def has_usual_pair(columns: Iterable[str]) -> bool:
    return any(map(set(map(column_key, columns)).issuperset, USUAL_PAIRS))


def _prose_length(cell: str) -> int:
    """An id, a label or a link is no prose, however long."""
    return 0 if cell.isascii() and len(cell.split()) < 2 else len(cell.encode())


def unused_name(name: str, taken: Sequence[str]) -> str:
    """`name`, or else `name_2`, `name_3` and so on."""
    candidates = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def column_key(column: str) -> str:
    return re.sub(r"[\s_\-\u200b\ufeff]", "", unicodedata.normalize("NFKC", column).casefold())


def _named(column: str, side: str, columns: Sequence[str], name: str) -> str:
    found = [column] if column in columns else [other for other in columns if column_key(other) == column_key(column)]
    if len(found) != 1:
        raise ValueError(
            f"{name} has no column {column!r}. Its columns are {listed(columns)}. Give one to {_ARGUMENTS[side]}."
        )
    return found[0]


def _only(found: Sequence[str], side: str, columns: Sequence[str], name: str) -> str:
    if len(found) != 1:
        problem = f"any of {listed(found)} could be the {side}" if found else f"found no {side} column"
        raise ValueError(f"{name}: {problem}. Its columns are {listed(columns)}. Name one with {_ARGUMENTS[side]}.")
    return found[0]


def listed(columns: Sequence[str]) -> str:
    shown = ", ".join(repr(column if len(column) <= 60 else column[:60] + "…") for column in columns[:30])
    return shown + (f" and {len(columns) - 30} more" if len(columns) > 30 else "")
