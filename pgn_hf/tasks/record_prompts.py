"""What a model that was never trained on records is told of a schema, and the form in which it answers."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..records.entries import Entry, leaves
from ..records.flat import flattened
from ..records.form import JSON, NUMBERED, Form, Unspellable, in_words, shown
from ..records.labels import find_labels
from ..records.schema import Field, Schema
from ..text.prompt import Prompt

Shots = list[tuple[str, list[Entry]]]
_MOST_DENSE_FIELDS = 20
"""Made to go through more, a small model fills them all with the same few words."""
_TEXT = "Text: "
_BOOK = f"{_TEXT}Moby-Dick, by Herman Melville, tells of Ahab and Ishmael in 635 pages."
_DENSE = (
    "Extract these fields from the text as JSON. Copy each value. Use null if the text doesn't give it.\n{}\n\n",
    ["title", "author", "pages", "translator", "characters (list)"],
    '{"title": "Moby-Dick", "author": "Herman Melville", "pages": 635, "translator": "", '
    '"characters": ["Ahab", "Ishmael"]}',
)
"""An instruction, and a demonstration's fields and answer. After nulls, a small model writes little else."""
_SPARSE = (
    "Fields:\n{}\nWrite as JSON only the fields that the text gives, in the order of the text.\n\n",
    ["author", "birthday", "characters (list)", "isbn", "language", "pages", "price", "publisher", "title", "year"],
    '{"title": "Moby-Dick", "author": "Herman Melville", "characters": ["Ahab", "Ishmael"], "pages": 635}',
)


def read_examples(schema: Schema, examples: Any) -> Shots:
    shape = 'Pass a list of dicts such as {"source": "...", "record": {...}}.'
    if isinstance(examples, str | Mapping) or not isinstance(examples, Iterable):
        raise ValueError(f"`examples` is {examples!r:.60}. {shape}")
    found = []
    for number, row in enumerate(examples, 1):
        text = row.get("source", row.get("context")) if isinstance(row, Mapping) else None
        if not (isinstance(text, str) and "record" in row):
            raise ValueError(f"Example {number} is {row!r:.60}. {shape}")
        record = row["record"]
        if hasattr(record, "model_dump"):
            record = record.model_dump(mode="json", by_alias=True)
        try:
            found.append((text, find_labels(schema, text, record)))
        except ValueError as error:
            raise ValueError(f"Example {number}: {error}") from None
    return found


def ask_for_json(schema: Schema, examples: Shots, unspellable: Unspellable) -> tuple[Form, Prompt]:
    """For a chat model. All that texts share comes before the source, so that it is computed once."""
    is_dense = len(list(schema.root.leaves())) <= _MOST_DENSE_FIELDS
    form = Form(schema.root, JSON, is_dense, unspellable)
    instruction, fields, answer = _DENSE if is_dense else _SPARSE
    demonstration = ("user", instruction.format("- " + "\n- ".join(fields)) + _BOOK), ("assistant", answer)
    before, history = instruction.format("\n".join(_listed(form, form.root, ""))) + _TEXT, list[tuple[str, str]]()
    for text, entries in examples:
        history += ("user", before + text), ("assistant", form.write(entries, text))
        before = _TEXT
    return form, Prompt("", before, history=tuple(history) or demonstration)


def ask_questions(schema: Schema, examples: Shots, unspellable: Unspellable) -> tuple[Form, Prompt]:
    """For an encoder-decoder, in the words of one of FLAN's tasks."""
    form = Form(flattened(schema.root), NUMBERED, True, unspellable)
    questions = (f"\n{number}. {_question(form, field)}" for number, field in enumerate(form.root.fields, 1))
    after = "\n\nAnswer the following questions:" + "".join(questions)
    if not examples:
        return form, Prompt("", "", after)
    # T5 sees no line breaks, so only these marks tell an example's answer from the next text.
    read = ((shown(text), list(leaves(entries))) for text, entries in examples)
    shots = (f"Q: {text}{after}\nA: {form.write(values, text)}\n\n" for text, values in read)
    return form, Prompt("", "".join(shots) + "Q: ", after + "\nA:")


def _listed(form: Form, parent: Field, indent: str) -> Iterator[str]:
    for field in parent.fields:
        hints = ["list"] * field.is_list + [" or ".join(form.options[field].values())] * bool(field.options)
        kind = f" ({' of '.join(hints)})" if hints else ""
        yield f"{indent}- {form.labels[field]}{kind}" + (field.description and f": {field.description}")
        yield from _listed(form, field, indent + "  ")


def _question(form: Form, field: Field) -> str:
    options = " or ".join(form.options[field].values())
    if field.description.endswith("?"):
        return f"{field.description} {options}".strip()
    name = " of the ".join(map(in_words, reversed(field.path)))
    hint = field.description and f" ({field.description.rstrip('.')})"
    return f"What {'are' if field.is_list else 'is'} the {name}{hint}{options and ': '}{options}?"
