"""gettext catalogues. Only the header and the empty entries are written anew."""

import gettext
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from babel import UnknownLocaleError
from babel.messages.plurals import get_plural
from xxhash import xxh3_64_hexdigest

from ..text.languages import closest_language, parse_language
from .escaping import BRACES, PERCENT, format_escaped, icu_escaped, java_message
from .lines import LineIndex
from .messages import message
from .po_entries import Message, messages, quoted
from .units import Context, Part, SourcePassage, TextBlock, Unit

_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
_OF_THE_PROGRAM = re.compile(r"^#[.:].*\n", re.MULTILINE)
_OF_THE_TRANSLATOR = re.compile(r"^#(?![.:,|]).*\n", re.MULTILINE)


def parts(source: str, context: Context) -> Iterator[Part]:
    lines, entries = LineIndex(source), list(messages(source))
    header = next((entry for entry in entries if entry.is_header), None)
    entries = [entry for entry in entries if entry.msgid]
    own = dict(re.findall(r"(?m)^([^:\n]+): *(.*)", header.msgstr if header else ""))
    fields = _header_fields(own, [entry for entry in entries if entry.msgstr], context.language)
    if fields != own:
        text = "msgstr " + quoted("".join(f"{name}: {value}\n" for name, value in fields.items()))
        yield (
            SourcePassage.edit(header.translation, header.end, text)
            if header
            else SourcePassage.edit(0, 0, f'msgid ""\n{text}\n\n')
        )
    forms = _plural_forms(fields.get("Plural-Forms", ""))
    for entry in entries:
        yield TextBlock(
            entry.translation, entry.end, _key(entry), entry.plural or entry.msgid, is_empty=not entry.msgstr
        )
        if not entry.msgstr:
            if "fuzzy" not in entry.flags:
                yield _fuzzy(source, entry)
            yield _fill(entry, lines.place(entry.translation), forms, context)


def both_languages(source: str) -> Iterator[Part]:
    """For reading a catalogue: each `msgid` and `msgstr` where it stands."""
    for entry in messages(source):
        if entry.msgid:
            originals = [Unit(text) for text in (entry.msgid, entry.plural) if text]
            yield SourcePassage(entry.body, entry.translation, originals, lambda _: ())
            yield SourcePassage(entry.translation, entry.end, [Unit(entry.msgstr)], lambda _: ())


def merged(source: str, target: str, edited: Collection[str]) -> str:
    """The source's entries with the target's header and translations, as `msgmerge` would have them.

    A translation whose entry is gone becomes obsolete, if people have reviewed or `edited` it.
    """
    entries, old = list(messages(source)), list(messages(target))
    theirs = {entry.key: entry for entry in old if entry.msgstr}
    pieces, position = [], 0
    if (header := theirs.get((None, ""))) and not any(entry.is_header for entry in entries):
        pieces.append(target[header.start : header.end] + "\n\n")
    for entry in entries:
        other = theirs.get(entry.key)
        if other and (other.plural == entry.plural or (other.plural and entry.plural and "fuzzy" not in other.flags)):
            del theirs[entry.key]
            pieces += [source[position : entry.start], _entry_with(source, entry, target, other)]
            position = entry.end
    # What stands between the target's entries is obsolete already.
    ends, starts = [0, *(entry.end for entry in old)], [*(entry.start for entry in old), len(target)]
    obsolete = [target[end:start].strip() for end, start in zip(ends, starts, strict=True)]
    for entry in theirs.values():
        if entry.msgid and ("fuzzy" not in entry.flags or _key(entry) in edited):
            comments = _OF_THE_TRANSLATOR.findall(target[entry.start : entry.body])
            obsolete.append("".join(comments) + re.sub("(?m)^", "#~ ", target[entry.body : entry.end]))
    text = "".join([*pieces, source[position:]]).rstrip()
    # gettext refuses an obsolete entry beside a live one with its msgid.
    live = {entry.key for entry in entries}
    blocks = [block for part in obsolete for block in part.split("\n\n") if block and block not in source]
    return "\n\n".join([text, *(block for block in blocks if live.isdisjoint(_obsolete_keys(block)))]) + "\n"


def _key(entry: Message) -> str:
    return xxh3_64_hexdigest(ascii(entry.key).encode())


def _obsolete_keys(block: str) -> Iterator[tuple[str | None, str]]:
    return (entry.key for entry in messages(re.sub(r"(?m)^#~(?!\|) ?", "", block)))


def _entry_with(source: str, entry: Message, target: str, other: Message) -> str:
    if entry.is_header:
        return target[other.start : other.end]
    own, theirs = source[entry.start : entry.body], target[other.start : other.body]
    flags = ["fuzzy"] * ("fuzzy" in other.flags or entry.plural != other.plural) + sorted(entry.flags - {"fuzzy"})
    comments = [*_OF_THE_TRANSLATOR.findall(theirs), *_OF_THE_PROGRAM.findall(own)]
    comments += [f"#, {', '.join(flags)}\n"] if flags else []
    return "".join(comments) + source[entry.body : entry.translation] + target[other.translation : other.end]


def _header_fields(own: dict[str, str], translated: Sequence[Message], language: str | None) -> dict[str, str]:
    """The header for the target language. The file's own plural rule stays if its translations depend on it."""
    fields = dict(own)
    if language is None:
        return fields
    if "CHARSET" in fields.get("Content-Type", "CHARSET"):
        fields["Content-Type"] = "text/plain; charset=UTF-8"
    wanted, named = parse_language(language), fields.get("Language", "")
    code, is_its_own = str(wanted).replace("-", "_"), bool(closest_language(language, [named]))
    if not is_its_own and named and translated:
        warnings.warn(f"The catalogue has translations into {named}, and is filled in {language}.", stacklevel=2)
    # To gettext, `de` is `de_DE` and `pt` is `pt_PT`.
    if not is_its_own or wanted.territory not in (None, parse_language(named).territory or named.upper()):
        fields["Language"] = code
    has_rule = _PLURAL_FORMS.search(fields.get("Plural-Forms", ""))
    if not (has_rule and (is_its_own or any(entry.plural for entry in translated))):
        try:
            fields["Plural-Forms"] = str(get_plural(code))
        except UnknownLocaleError:
            warnings.warn(f"No plural rule is known for {language}. Check the header's Plural-Forms.", stacklevel=2)
            fields["Plural-Forms"] = fields["Plural-Forms"] if has_rule else str(get_plural("en"))
    return fields


def _plural_forms(field: str) -> list[set[int]]:
    """For each form, the numbers up to 200 that take it."""
    match = _PLURAL_FORMS.search(field)
    count, rule = match.groups() if match else ("2", "n != 1")
    try:
        forms = list(map(gettext.c2py(rule.strip()), range(200)))
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"the header: Plural-Forms has the broken rule {rule!r}. Correct or delete it.") from None
    return [{number for number, taken in enumerate(forms) if taken == form} for form in range(int(count))]


def _fuzzy(source: str, entry: Message) -> SourcePassage:
    found = re.compile("^#[,|]", re.MULTILINE).search(source, entry.start, entry.body)
    if found and found[0] == "#,":
        return SourcePassage.edit(found.end(), found.end(), " fuzzy,")
    position = found.start() if found else entry.body
    return SourcePassage.edit(position, position, "#, fuzzy\n")


def _fill(entry: Message, place: str, forms: Sequence[set[int]], context: Context) -> SourcePassage:
    texts = [entry.msgid]
    if entry.plural is not None:
        texts = [entry.msgid if _is_singular(entry, numbers) else entry.plural for numbers in forms]
    readings = {text: java_message(text) if "java-format" in entry.flags else (text, str) for text in texts}
    documents = {text: message(read, place, context) for text, (read, _) in readings.items()}

    def spell(units: Sequence[Unit]) -> list[str]:
        remaining, written = iter(units), {}
        for text, document in documents.items():
            new = readings[text][1](document.write(list(islice(remaining, len(document.units)))).text)
            new = icu_escaped(text, new) if "icu-format" in entry.flags else new
            written[text] = quoted(format_escaped(text, new, entry.flags))
        if entry.plural is None:
            return [f"msgstr {written[entry.msgid]}"]
        return ["\n".join(f"msgstr[{form}] {written[text]}" for form, text in enumerate(texts))]

    units = [unit for document in documents.values() for unit in document.units]
    return SourcePassage(entry.translation, entry.end, units, spell, always=True)


def _is_singular(entry: Message, numbers: set[int]) -> bool:
    """Whether `msgid` will do for the form that these numbers take. msgfmt holds each form to `msgid_plural`."""
    if 1 not in numbers or 2 in numbers:
        return False
    one, many = (sorted(re.findall(f"{PERCENT}|{BRACES}", text)) for text in (entry.msgid, entry.plural or ""))
    unnamed = [found for found in (*one, *many) if re.fullmatch(r"%[^($%]+", found)]
    # "One file" won't do for Russian's 21, nor where arguments are counted off.
    may_omit = len(numbers) < 3 and not (unnamed and (one or "python-format" in entry.flags))
    return one == many or (may_omit and set(one) <= set(many))
