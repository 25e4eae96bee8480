"""What all files of keys and messages share: their units, their language field, and the target's plural keys."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import regex
from babel import localedata

from ..text.languages import PLURAL_FORMS, parse_language, plural_forms
from .messages import message
from .units import Context, Part, Skipped, SourcePassage, TextBlock, Unit

_PLURAL_KEY = re.compile(rf"(?P<stem>(?:.*[_.])?)(?P<form>{'|'.join(PLURAL_FORMS)})")
_LANGUAGE_FIELDS = ("@@locale", "locale", "lang", "language")
_LANGUAGE_CODE = re.compile(r"([a-z]{2,3})(?:[-_][A-Za-z0-9]{2,4}){0,2}")
_PLACEHOLDER = re.compile(r"[%{]")
# A message has a word with a capital or of a script with none, or several words and nothing of a command line.
_MESSAGE = regex.compile(
    r"(?<![\w./@-])(?:\p{Lu}\p{L}*+(?![\d_])|\p{Lo})|^(?!.*(?: -|\w[./]\w|&&)).*?\w\W* \W*\w", regex.DOTALL
)
_SETTING = re.compile(r"\d|\w[-./_@:]\w|^[./]| -")
_SETTING_KEYS = frozenset(
    "id key slug name type kind format icon color theme template layout display position target dir".split()  # noqa: SIM905
)
_IDENTIFIER = re.compile(r"[a-z][\w./@:-]*", re.ASCII)


class NoMessages(ValueError):
    """The file's syntax is a locale file's, and its content is not."""


@dataclass(frozen=True)
class LocaleEntry:
    """A value, from `start` to `end`, and the keys and indexes that lead to it. With no `path`, it is a top-level key.

    `text` is None for what is no string. `write` spells another text in the value's place. `member` is where its key
    starts, and `separator` is what would part it from a copy of itself.
    One that `is_group` holds other values, or nothing.
    """

    path: tuple[str | int, ...]
    start: int
    end: int
    text: str | None
    write: Callable[[str], str]
    member: int = 0
    separator: str = ""
    is_message: bool = True
    is_group: bool = False

    @property
    def key(self) -> str:
        """The items of a list share one, so that they may move."""
        return ".".join("*" if isinstance(step, int) else step for step in self.path)


Reader = Callable[[str], Iterable[LocaleEntry]]


def parts(read: Reader, source: str, context: Context) -> Iterator[Part]:
    languages, entries = _split(read(source))
    if context.language:
        for field in languages:
            separator = "_" if field.path == ("@@locale",) or "_" in str(field.text) else "-"
            code = str(parse_language(context.language)).replace("-", separator)
            yield SourcePassage.edit(field.start, field.end, field.write(code))
    for entry in entries:
        if _is_setting(entry):
            yield Skipped(entry.start, f"`{entry.path[-1]}` may be a setting, so {entry.text!r} stands as it was.")
            entry = replace(entry, is_message=False)
        yield from entry_parts(entry, f"key {'.'.join(map(str, entry.path))}", context)


def entry_parts(entry: LocaleEntry, place: str, context: Context) -> Iterator[Part]:
    yield TextBlock(entry.start, entry.end, entry.key, entry.text, is_empty=entry.text == "")
    if entry.text and entry.is_message:
        document = message(entry.text, place, context)

        def spell(units: Sequence[Unit]) -> list[str]:
            return [entry.write(document.write(units).text)]

        yield SourcePassage(entry.start, entry.end, document.units, spell)


def check_messages(read: Reader, source: str) -> None:
    """Refuse a file of settings, such as `package.json`: under half of its strings read as messages."""
    languages, entries = _split(read(source))
    texts = [entry.text for entry in entries if entry.text and entry.is_message]
    others = [text for text in texts if not _MESSAGE.search(text[:200]) and not _PLACEHOLDER.search(text)]
    has_settings = any(map(_SETTING.search, others)) or any(entry.text is None for entry in entries)
    if (
        has_settings
        and 2 * len(others) > len(texts)
        and not any(field.path in ((), ("@@locale",)) for field in languages)
    ):
        raise NoMessages(
            f"most of its values, such as {others[0][:40]!r}, read as settings. If they are messages, give `format`."
        )


def with_plurals(read: Reader, source: str, language: str) -> str:
    """With a copy of each plural's `other` for every form that `language` has and the file lacks."""
    groups: defaultdict[tuple[tuple[str | int, ...], str], dict[str, LocaleEntry]] = defaultdict(dict)
    for entry in _split(read(source))[1]:
        if entry.text and entry.is_message and (key := _PLURAL_KEY.fullmatch(str(entry.path[-1]))):
            groups[entry.path[:-1], key["stem"]][key["form"]] = entry
    edits = []
    for (_, stem), forms in groups.items():
        other = forms.get("other")
        # A source in Chinese has only `other`. So has a list of reasons or genders, which counts nothing.
        if not other or not (
            "one" in forms or other.key.startswith("plurals.") or re.search(r"\bcount\b", str(other.text))
        ):
            continue
        numbers = plural_forms(language, is_ordinal=stem.endswith("_ordinal_"))
        before, _, after = source[other.member : other.start].rpartition("other")
        value = source[other.start : other.end]
        lacking = (form for form in PLURAL_FORMS if form in numbers.keys() - forms)
        copies = (before + form + after + value + other.separator for form in lacking)
        edits.append((other.member, other.member, "".join(copies)))
        # "One file" won't do for Russian's 21.
        if (one := forms.get("one")) and numbers.get("one", 0) > 2 and not _PLACEHOLDER.search(str(one.text)):
            edits += [(one.start, one.end, value)] if _PLACEHOLDER.search(value) else []
    return _edited(source, edits)


def with_members(read: Reader, source: str, target: str, keys: Collection[str]) -> str:
    """With the target's members that hold only these keys, wherever the source has their parent."""
    ours, theirs = (_split(read(text), with_groups=True)[1] for text in (source, target))
    siblings = {entry.path[:-1]: entry for entry in ours if isinstance(entry.path[-1], str)}
    others = (entry for entry in theirs if not entry.is_group and entry.key not in keys)
    taken = {entry.path[:depth] for entry in (*ours, *others) for depth in range(1, len(entry.path) + 1)}
    empty = {entry.path: entry for entry in ours if entry.is_group and entry.start == entry.end}
    edits = []
    for entry in theirs:
        if entry.key in keys and (own := empty.get(entry.path)):
            edits.append((own.member, own.end, target[entry.member : entry.end], 0))
        if entry.path not in taken and isinstance(entry.path[-1], str) and (sibling := siblings.get(entry.path[:-1])):
            text, old, new = target[entry.member : entry.end], entry.separator, sibling.separator
            text = text.replace(old.lstrip(","), new.lstrip(",")) if "\n" in old and "\n" in new else text
            edits.append((sibling.end, sibling.end, new + text, -len(entry.path)))
    # Where a group ends with its last value, what is added to the group comes first.
    return _edited(source, [edit[:3] for edit in sorted(edits, key=lambda edit: edit[3])])


def space_before(source: str, position: int) -> str:
    return regex.compile(r"(?r)\n?[ \t]*").match(source, 0, position)[0]


def _split(found: Iterable[LocaleEntry], with_groups: bool = False) -> tuple[list[LocaleEntry], list[LocaleEntry]]:
    """The fields that name the file's language, and the other values. A language at the root is no part of a path."""
    found = [entry for entry in found if with_groups or not entry.is_group]
    roots, values = [entry for entry in found if not entry.path], [entry for entry in found if entry.path]
    # Many a word of three letters, such as `sms`, is also the code of a language.
    has_root = len(roots) == 1 and _is_language(roots[0].text) and len(str(roots[0].text)) != 3
    if has_root and all(len(entry.path) > 1 or entry.is_group for entry in values):
        return roots, [replace(entry, path=entry.path[1:]) for entry in values if entry.path[1:]]
    fields = [entry for entry in values if entry.key in _LANGUAGE_FIELDS and _is_language(entry.text)]
    return fields, [entry for entry in values if entry not in fields]


def _is_setting(entry: LocaleEntry) -> bool:
    """Such as the `"type": "generated-index"` among a sidebar's labels."""
    key = str(entry.path[-1])
    is_identifier = entry.text != key and _IDENTIFIER.fullmatch(entry.text or "")
    return bool(entry.is_message and is_identifier and key in _SETTING_KEYS)


def _is_language(text: str | None) -> bool:
    return bool((code := _LANGUAGE_CODE.fullmatch(text or "")) and localedata.exists(code[1]))


def _edited(source: str, edits: Iterable[tuple[int, int, str]]) -> str:
    pieces, position = [], 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [source[position:start], text]
        position = end
    return "".join([*pieces, source[position:]])
