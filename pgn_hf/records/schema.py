"""A schema as a tree of fields, from a Pydantic class, a JSON Schema or its file. What can't be kept is refused."""

import dataclasses
import json
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import partial, reduce
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import regex

from ..text.folding import letters

_MOST_NODES, _MOST_LEVELS = 2000, 8
_PATTERN_SECONDS = 0.1
_FORMATS = {"email": regex.compile(r"[^@\s]+@[^@\s.]+(?:\.[^@\s.]+)+")}
_OF_NUMBERS: dict[str, Callable[[Any, Any], object]] = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
    "multipleOf": lambda value, step: step > 0 and not Fraction(str(value)) % Fraction(str(step)),
}
_OF_STRINGS: dict[str, Callable[[Any, Any], object]] = {
    "minLength": lambda value, least: len(value) >= least,
    "maxLength": lambda value, most: len(value) <= most,
    "pattern": lambda value, pattern: regex.search(pattern, value, timeout=_PATTERN_SECONDS),
    "format": lambda value, name: name == "date" or _FORMATS[name].fullmatch(value),
}
_TYPES: dict[str, Any] = {
    **dict.fromkeys(_OF_NUMBERS, int | float),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), int),
    **dict.fromkeys(("pattern", "format", "description", "title", "$ref"), str),
    **dict.fromkeys(("required", "enum", "anyOf", "oneOf", "allOf"), list | tuple),
    "properties": Mapping,
    "type": str | list,
}
_REFUSED = (
    *("not", "if", "dependencies", "dependentRequired", "dependentSchemas", "$dynamicRef", "$recursiveRef"),
    *("patternProperties", "propertyNames", "minProperties", "maxProperties", "prefixItems", "contains"),
    *("formatMinimum", "formatMaximum"),
)
_ANNOTATIONS = ("title", "description", "default", "examples")
_OPTION_TYPES: dict[str, Any] = {"string": [str], "integer": [int], "number": [int, float], "boolean": [bool]}
_USE = "Use a string, a number, an integer, a date, an enum, an object with `properties`, or a list of one of these."


@dataclasses.dataclass(frozen=True, eq=False)
class Field:
    """`kind` is object, string, number, integer, date or enum. Of a list, all but `required` is about its items."""

    path: tuple[str, ...]
    kind: str
    is_list: bool = False
    required: bool = False
    description: str = ""
    fields: tuple["Field", ...] = ()
    options: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.path[-1]

    def leaves(self) -> Iterator["Field"]:
        for field in self.fields:
            yield from field.leaves() if field.fields else [field]

    def broken_keyword(self, value: Any) -> str | None:
        """The first keyword, such as `minimum`, that a value doesn't satisfy."""
        for name, holds in (_OF_STRINGS if isinstance(value, str) else _OF_NUMBERS).items():
            try:
                if name in self.keywords and not holds(value, self.keywords[name]):
                    return name
            except TimeoutError:
                raise _refusal(self.path, "has a `pattern` that takes too long to match", "Simplify it.") from None
        return None


@dataclasses.dataclass(frozen=True)
class Schema:
    root: Field
    json: str
    """For a checkpoint. It is a text because a config is saved with sorted keys, and the fields' order counts."""
    model: Any = None
    """The Pydantic class, whose own validators no JSON Schema shows."""


def pointer(path: Iterable[str | int]) -> str:
    """The JSON Pointer of a path."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def read_schema(given: Any) -> Schema:
    if isinstance(given, Schema):
        return given
    model = given if isinstance(given, type) and hasattr(given, "model_json_schema") else None
    if isinstance(given, str | PathLike):
        try:
            given = json.loads(Path(given).read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise ValueError(f"Can't read the schema {str(given)[:200]!r} as a JSON file: {error}") from None
    document = model.model_json_schema() if model else given
    if not isinstance(document, Mapping):
        raise ValueError(
            f"The schema is {document!r:.60}. Pass a Pydantic class, a JSON Schema as a dict, or its file."
        )
    root = _SchemaReader(document).field(document, (), ())
    return Schema(root, json.dumps(document, ensure_ascii=False, default=str), model)


def _refusal(path: tuple[str, ...], fault: str, fix: str = _USE) -> ValueError:
    return ValueError(f"The schema's field {pointer(path)} {fault}. {fix}" if path else f"The schema {fault}. {fix}")


def _both(inner: dict[str, Any], outer: dict[str, Any], keyword: str, path: tuple[str, ...]) -> dict[str, Any]:
    """One node that says what two do, as when an object extends another."""
    node = inner | outer
    for name in inner.keys() & outer.keys() - {*_ANNOTATIONS}:
        if name == "required":
            node[name] = [*inner[name], *outer[name]]
        elif name == "properties" and not inner[name].keys() & outer[name].keys():
            node[name] = {**inner[name], **outer[name]}
        elif inner[name] != outer[name]:
            raise _refusal(path, f"has `{name}` both in and beside `{keyword}`", "Keep one.")
    return node


def _allows_null(node: Mapping[str, Any]) -> bool:
    """OpenAI's client lists every field as required, and this is how it says that one is optional."""
    types = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    branches = (*node.get("anyOf", ()), *node.get("oneOf", ()))
    return "null" in types or None in node.get("enum", ()) or any(map(_allows_null, branches))


class _SchemaReader:
    """`refs` are the references that led to a node."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        self.document, self.nodes = document, 0

    def field(self, given: Any, path: tuple[str, ...], refs: tuple[str, ...], required: bool = False) -> Field:
        node, refs = self._plain(given, path, refs)
        required = required and not _allows_null(given)
        if not (path or (node.get("type", "object") == "object" and node.get("properties") and "enum" not in node)):
            raise _refusal((), "is no object", 'Give it fields, as in {"properties": {"name": {"type": "string"}}}.')
        # Pydantic makes a title of each name, which says nothing new.
        title = given.get("title", "")
        is_news = path and letters(title.replace("_", "")) != letters(path[-1].replace("_", ""))
        description, of_list = node.get("description") or (title if is_news else ""), {}
        if is_list := node.get("type") == "array":
            of_list = {name: node[name] for name in ("minItems", "maxItems", "uniqueItems") if name in node}
            if "enum" in node or not isinstance(node.get("items"), Mapping):
                raise _refusal(path, "is a list with no one schema for its `items`")
            node, refs = self._plain(node["items"], path, refs)
        description = " ".join((description or node.get("description", "")).split())
        field = Field(path, self._kind(node, path), is_list, required, description, keywords=node | of_list)
        if field.kind == "enum":
            return dataclasses.replace(field, options=self._options(node, field))
        if field.kind != "object":
            return field
        names, needed = node["properties"], node.get("required", ())
        for name in (*names, *needed):
            if not (isinstance(name, str) and name in names):
                raise _refusal((*path, str(name)), "is not a name among `properties`", "Add it there, as a string.")
        fields = (self.field(child, (*path, name), refs, name in needed) for name, child in names.items())
        return dataclasses.replace(field, fields=tuple(fields))

    def _kind(self, node: dict[str, Any], path: tuple[str, ...]) -> str:
        kind, form = node.get("type", "object" if "properties" in node else None), node.get("format")
        if kind == "string" and form not in (None, "date", *_FORMATS):
            raise _refusal(path, f"has the format {form!r}", "Use `date`, `email`, or a string with a `pattern`.")
        if "enum" in node:
            return "enum"
        if kind in ("string", "number", "integer") or (kind == "object" and node.get("properties")):
            return "date" if (kind, form) == ("string", "date") else kind
        if kind == "boolean":
            raise _refusal(path, "is a boolean, which is no span of a text", 'Use an enum, such as ["yes", "no"].')
        faults = {"None": "has no `type`", "array": "is a list of lists", "object": "has no `properties`"}
        raise _refusal(path, faults.get(str(kind), f"has the type {kind!r}"))

    def _options(self, node: dict[str, Any], field: Field) -> tuple[Any, ...]:
        types = _OPTION_TYPES.get(str(node.get("type")), [str, int, float, bool])
        options = [option for option in node["enum"] if option is not None]
        if not options or any(type(each) not in types or field.broken_keyword(each) for each in options):
            raise _refusal(field.path, f"has the options {options!r:.80}", "List strings or numbers that it allows.")
        return tuple(dict.fromkeys(options))

    def _plain(
        self, given: Any, path: tuple[str, ...], refs: tuple[str, ...]
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        """The node without references, unions and null, since any field may be None."""
        node = self._checked(given, path, refs)
        if "const" in node:
            node["enum"] = [node.pop("const")]
        if isinstance(node.get("type"), list):
            types = [kind for kind in node.pop("type") if kind != "null"]
            is_number = types in (["integer", "number"], ["number", "integer"])
            node["type"] = "number" if is_number else types[0] if len(types) == 1 else types
        for keyword in [keyword for keyword in ("$ref", "allOf", "anyOf", "oneOf") if keyword in node]:
            held = node.pop(keyword)
            if keyword == "$ref":
                inner, refs = self._plain(self._referred(held, path, refs), path, (*refs, held))
            else:
                inner, refs = self._union(keyword, [self._plain(each, path, (*refs, "")) for each in held], path)
            node = _both(inner, node, keyword, path)
        return node, refs

    def _union(self, keyword: str, branches: list[tuple[dict[str, Any], Any]], path: tuple[str, ...]) -> Any:
        branches = [(node, refs) for node, refs in branches if node.get("type") != "null"]
        if len(branches) == 1:
            return branches[0]
        if branches and keyword == "allOf":
            node = reduce(partial(_both, keyword=keyword, path=path), (node for node, _ in branches))
            return node, tuple(dict.fromkeys(ref for _, refs in branches for ref in refs))
        if branches and all("enum" in node for node, _ in branches):
            return {"enum": [option for node, _ in branches for option in node["enum"]]}, ()
        # Pydantic's `Decimal` is a number or its digits.
        kinds = [str(node.get("type")) for node, _ in branches]
        if keyword == "anyOf" and sorted(kinds) in (["integer", "number"], ["number", "string"]):
            return branches[kinds.index("number")]
        raise _refusal(path, f"has {len(branches)} types in `{keyword}`", "Give it one, with or without null.")

    def _checked(self, node: Any, path: tuple[str, ...], refs: tuple[str, ...]) -> dict[str, Any]:
        self.nodes += 1
        if self.nodes > _MOST_NODES or len(path) > _MOST_LEVELS or len(refs) > 8 * _MOST_LEVELS:
            raise _refusal(path, f"is past the limit of {_MOST_NODES:,} parts in {_MOST_LEVELS} levels", "Split it up.")
        if not isinstance(node, Mapping):
            raise _refusal(path, f"is {node!r:.40}", 'Give it a schema, such as {"type": "string"}.')
        for name, value in node.items():
            if name in _REFUSED:
                raise _refusal(path, f"has `{name}`, which extraction can't promise", "Leave it out.")
            if name in _TYPES and (not isinstance(value, _TYPES[name]) or isinstance(value, bool)):
                raise _refusal(path, f"has {value!r:.40} as its `{name}`", "See the JSON Schema reference.")
        try:
            regex.compile(node.get("pattern", ""))
        except regex.error as error:
            raise _refusal(path, f"has a broken `pattern`: {error}", "Correct it.") from None
        return dict(node)

    def _referred(self, ref: str, path: tuple[str, ...], refs: tuple[str, ...]) -> Any:
        if ref in refs or ref == "#":
            raise _refusal(path, f"is recursive, through {ref!r}", "Spell out the levels that you need.")
        node: Any = self.document if ref.startswith("#/") else None
        for step in unquote(ref).split("/")[1:]:
            node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, Mapping) else None
        if node is None:
            raise _refusal(path, f"refers to {ref!r}, which the schema lacks", "Put it under `$defs`.")
        return node
