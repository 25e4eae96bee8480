"""gettext catalogues. polib reads them, and only the header and the empty entries are written anew."""

import gettext
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import polib
from babel import UnknownLocaleError
from babel.messages.plurals import get_plural

from ..text.languages import closest_language, parse_language
from .lines import Lines
from .messages import message
from .units import Passage, Unit

# polib gives an entry's first line. These find its parts from there.
_ENTRY = re.compile(
    r"""(?P<comments>(?:[ \t]*(?:\#(?!\|).*)?\n)*+)
    (?:(?![ \t]*msgstr).*\n)*+
    [ \t]*(?P<msgstr>msgstr.*(?:\s*\n[ \t]*(?:"|msgstr).*)*+)""",
    re.VERBOSE,
)
_HEADER = re.compile(r'(?:[ \t]*(?:#.*)?\n)*+msgid\s*""\s*msgstr')
_UNFINISHED = re.compile(r'^[ \t]*+(?=msg|")(?!\S*?[ \t]*"(?:[^"\\\n]|\\.)*+"[ \t]*$)', re.MULTILINE)
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
_PERCENT = r"%(?:\([^()]*\)|\d+\$)?[-+#0]*[\d*]*(?:\.[\d*]+)?[hlLzjt]*[A-Za-z%]"
_BRACES = r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*\}"
# For each format flag, its placeholders, and the characters that it doubles.
_FORMATS = {
    **dict.fromkeys(
        ["c", "objc", "python", "php", "perl", "javascript", "ruby", "lua", "java-printf"], (_PERCENT, "%")
    ),
    **dict.fromkeys(["python-brace", "csharp"], (_BRACES, "[{}]")),
}


def passages(source: str, language: str | None) -> Iterator[Passage]:
    lines = Lines(source)
    catalogue = _read(source, lines)
    fields = _header_fields(catalogue, language)
    forms = _plural_forms(fields.get("Plural-Forms", ""))
    entries = [entry for entry in catalogue if not entry.obsolete]
    starts = [lines.starts[max(entry.linenum - 1, 0)] for entry in entries]
    if fields != catalogue.metadata:
        yield _header(source, fields)
    for entry, start, end in zip(entries, starts, [*starts[1:], len(source)], strict=False):
        match = _ENTRY.match(source, start, end)
        if match is None:
            raise ValueError(f"{lines.place(start)}: the entry has no msgstr. Is the file cut short?")
        if entry.msgid and not entry.msgstr and not any(entry.msgstr_plural.values()):
            if not entry.fuzzy:
                flags = re.compile("^#,", re.MULTILINE).search(source, *match.span("comments"))
                position = flags.end() if flags else match.end("comments")
                yield Passage.edit(position, position, " fuzzy," if flags else "#, fuzzy\n")
            yield _fill(entry, match.span("msgstr"), lines.place(match.start("msgstr")), forms)


def _read(source: str, lines: Lines) -> polib.POFile:
    # polib would take a line's last character for its closing quotation mark.
    if unfinished := _UNFINISHED.search(source):
        raise ValueError(f"{lines.place(unfinished.start())}: a quotation mark is missing, or lacks its backslash.")
    # Given a string, polib also breaks lines at form feeds and U+2028, and opens any file of that name.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "catalogue.po")
        path.write_text(source, encoding="utf-8")
        try:
            return polib.pofile(str(path), encoding="utf-8")
        except OSError as error:
            place = re.findall(r"line \d+", str(error))[-1]
            raise ValueError(f"{place}: this is not gettext's syntax.") from None


def _header_fields(catalogue: polib.POFile, language: str | None) -> dict[str, str]:
    """The header for the target language. The file's own plural rule stays if its translations depend on it."""
    fields = dict(catalogue.metadata)
    if language is None:
        return fields
    if "CHARSET" in fields.get("Content-Type", "CHARSET"):
        fields["Content-Type"] = "text/plain; charset=UTF-8"
    code, own = str(parse_language(language)).replace("-", "_"), fields.get("Language", "")
    is_its_own = bool(closest_language(language, [own]))
    translated = [
        entry for entry in catalogue if not entry.obsolete and (entry.msgstr or any(entry.msgstr_plural.values()))
    ]
    if not is_its_own:
        if own and translated:
            warnings.warn(f"The catalogue has translations into {own}, and is filled in {language}.", stacklevel=2)
        fields["Language"] = code
    has_rule = _PLURAL_FORMS.search(fields.get("Plural-Forms", ""))
    if not (has_rule and (is_its_own or any(entry.msgid_plural for entry in translated))):
        try:
            fields["Plural-Forms"] = str(get_plural(code))
        except UnknownLocaleError:
            warnings.warn(f"No plural rule is known for {language}. Check the header's Plural-Forms.", stacklevel=2)
            fields["Plural-Forms"] = fields["Plural-Forms"] if has_rule else str(get_plural("en"))
    return fields


def _header(source: str, fields: dict[str, str]) -> Passage:
    text = "".join(f'\n"{polib.escape(f"{name}: {value}")}\\n"' for name, value in fields.items())
    if _HEADER.match(source) and (match := _ENTRY.match(source)):
        return Passage.edit(*match.span("msgstr"), f'msgstr ""{text}')
    return Passage.edit(0, 0, f'msgid ""\nmsgstr ""{text}\n\n')


def _plural_forms(field: str) -> list[set[int]]:
    """For each form, the numbers up to 200 that take it."""
    match = _PLURAL_FORMS.search(field)
    count, rule = match.groups() if match else ("2", "n != 1")
    try:
        forms = list(map(gettext.c2py(rule.strip()), range(200)))
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"the header: Plural-Forms has the broken rule {rule!r}. Correct or delete it.") from None
    return [{number for number, taken in enumerate(forms) if taken == form} for form in range(int(count))]


def _fill(entry: polib.POEntry, span: tuple[int, int], place: str, forms: Sequence[set[int]]) -> Passage:
    texts = [entry.msgid]
    if entry.msgid_plural:
        texts = [entry.msgid if _is_singular(entry, numbers) else entry.msgid_plural for numbers in forms]
    documents = {text: message(text, place) for text in texts}

    def spell(units: Sequence[Unit]) -> list[str]:
        remaining = iter(units)
        written = {
            text: _escape_format(document.write(list(islice(remaining, len(document.units)))).text, text, entry.flags)
            for text, document in documents.items()
        }
        plurals = {form: written[text] for form, text in enumerate(texts)} if entry.msgid_plural else {}
        filled = polib.POEntry(msgid="", msgstr=written[texts[0]], msgstr_plural=plurals)
        return [str(filled).partition("\n")[2].removesuffix("\n")]

    return Passage(*span, [unit for document in documents.values() for unit in document.units], spell, always=True)


def _is_singular(entry: polib.POEntry, numbers: set[int]) -> bool:
    """Whether `msgid` will do for the form that these numbers take. msgfmt holds each form to `msgid_plural`."""
    if 1 not in numbers or 2 in numbers:
        return False
    one, many = (sorted(re.findall(f"{_PERCENT}|{_BRACES}", text)) for text in (entry.msgid, entry.msgid_plural))
    unnamed = [found for found in (*one, *many) if re.fullmatch(r"%[^($%]+", found)]
    # "One file" won't do for Russian's 21, nor where arguments are counted off.
    may_omit = len(numbers) < 3 and not (unnamed and (one or "python-format" in entry.flags))
    return one == many or (may_omit and set(one) <= set(many))


def _escape_format(text: str, original: str, flags: Sequence[str]) -> str:
    """Double each `%` or brace that a translation added to a format string, where it would start a placeholder."""
    for placeholder, special in {rule for name, rule in _FORMATS.items() if f"{name}-format" in flags}:
        own = sorted(re.findall(f"{placeholder}|{special}", original), key=len, reverse=True)
        kept = "|".join(map(re.escape, own)) or "(?!)"
        text = re.sub(f"({kept})|{special}", lambda match: match[1] or match[0] * 2, text)
    return text
