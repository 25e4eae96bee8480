"""What a model that was never trained on records is told of a schema, and the form in which it answers."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..records.entries import Entry
from ..records.form import JSON, PAIRS, Form, Unspellable, shown
from ..records.labels import find_labels
from ..records.schema import Field, Schema
from ..text.prompt import Prompt

Example = tuple[str, list[Entry]]


def stock_form(schema: Schema, is_chat: bool, unspellable: Unspellable) -> Form:
    return Form(schema, JSON if is_chat else PAIRS, True, unspellable)


def read_examples(schema: Schema, examples: Any) -> list[Example]:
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
            found.append((shown(text), find_labels(schema, text, record)))
        except ValueError as error:
            raise ValueError(f"Example {number}: {error}") from None
    return found


def stock_prompt(form: Form, examples: list[Example]) -> Prompt:
    """With an empty source. All that texts share comes before it, so that it is computed once."""
    shots = [(text, form.write(entries, text)[0]) for text, entries in examples]
    fields = "\n".join(_described(form, form.root, ""))
    if form.marks is not JSON:
        before = "".join(f"Text: {text}\nData: {answer}\n\n" for text, answer in shots)
        return Prompt("", f"Extract these fields from the text.\n{fields}\n\n{before}Text: ", "\nData:")
    instruction = f"Extract these fields from the text as JSON. Use null for what the text lacks.\n{fields}\n\nText:\n"
    prompt = Prompt("", instruction)
    for text, answer in shots:
        turns = ("user", prompt.before + text), ("assistant", answer)
        prompt = replace(prompt, before="Text:\n", history=(*prompt.history, *turns))
    return prompt


def _described(form: Form, parent: Field, indent: str) -> Iterator[str]:
    for field in parent.fields:
        kind = "one of " + ", ".join(form.options[field].values()) if field.options else ""
        kind = f"list, each {kind}" if kind and field.is_list else "list" if field.is_list else kind
        yield (
            f"{indent}- {form.labels[field]}"
            + f" ({kind})" * bool(kind)
            + f": {field.description}" * bool(field.description)
        )
        yield from _described(form, field, indent + "  ")
