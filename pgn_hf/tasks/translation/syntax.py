"""Tells prose from syntax, by a list of what prose is: words, numbers and the punctuation of sentences.

Any other run of characters is syntax, known or not, with the word that is glued to it.
"""

from collections.abc import Iterable, Iterator

import regex

from ...documents.choices import CHOICE, brackets
from ...documents.units import OBJECT
from ...text.words import CJK, UNSPACED, WORD_CHARACTER, Span

EDGE = "\ufdee"
"""Stands for the edge of a paired mark. Like a space or an `OBJECT`, it ends a run."""
_CLOSED = "\ufded"
SIGN = r"[$%@&_*\|\\\[\]{}<>#\~\^=`]"
EMOJI = r"(?=\p{Extended_Pictographic}|\p{Regional_Indicator}|[#*0-9]\ufe0f?\u20e3)\X"
ANSI = r"(?:\x1b|\\(?:e|033|x1[bB]|u001[bB]))\["
CONVERSION = r"[-+#0]*+(?:\d++|\*)?(?:\.(?:\d++|\*))?(?:hh?|ll?|[Lzjt](?=[diouxX]))?[A-Za-z@]"
_LONGEST_WORD = 80


def compiled(*alternatives: str) -> regex.Pattern[str]:
    return regex.compile("|".join(alternatives), regex.V1)


_PUNCTUATION = r"[.,;:!?\(\)/\p{Quotation_Mark}\p{Pd}[\p{Po}--[\p{ASCII}§¶•†‡※]]]"
_SIGN_IN_PROSE = (
    r"(?<=\d\s?)[%‰](?![\d(]|[A-Za-z]\b)|(?<=\d)[+×]|[+±−§](?=\d)|(?<!\S)[%&+§](?!\S)|°"
    # `$1` may be a placeholder, and a round price comes to no harm by being kept.
    r"|(?<!\p{Ll})[\p{Sc}--$](?!\p{LC})|\$(?=\d{3}|\d++[.,]\d|\d++\s?(?:[kKmM]|bn|(?:[mb]|tr)illion)\b)"
)
_NO_SPACES = rf"{UNSPACED}{CJK}\p{{Hangul}}"
_NOT_PROSE = compiled(
    rf"(?!{_SIGN_IN_PROSE})[^\s\p{{L}}\p{{M}}\p{{N}}\p{{Cf}}{_PUNCTUATION}{CJK}{EDGE}{OBJECT}{_CLOSED}]",
    # Punctuation where no sentence has it: `:name`, `--force`, `a::b`, `setup.py`, `src/main/java`, `print()`, `%H:%M`.
    rf"""(?=[-.:/!?;])(?<=(?:^|[\s{_NO_SPACES}])(?:\p{{L}}{{1,2}}['’])?[("'“‘„«{EDGE}]{{0,9}})"""
    rf"""(?:[:/!?;]{{1,3}}|\.\.?/?|--?)[A-Za-z{_CLOSED}]""",
    rf"::|//|\(\(|(?<=[A-Za-z{_CLOSED}])[:;!?][A-Za-z]|(?<=[a-z{_CLOSED}])/(?:[\w.\-]{{1,40}}/|{_CLOSED})",
    rf"(?a:\.(?:(?<=\w\w\.)[a-z]\w|(?<=[A-Za-z]\.)[A-Za-z]{{3}}|(?<=[a-z]{{3}}\.)[a-z]))|(?<={_CLOSED})[./][a-z]",
    r"(?<=[A-Za-z])\((?=[ -\x7e])(?!(?:\p{Ll}{1,3}|(?<=\p{Lu}\()\p{Lu}{1,2})\))",
    rf"(?<={_CLOSED})[-/.:,x](?={_CLOSED})",
    r"[Xx][0-9]",  # It would be taken for a stand-in.
)
CLOSED = compiled(
    rf"%%(?![A-Za-z])|%(?:\([^()]{{0,60}}\)|\d++\$){CONVERSION}|%{CONVERSION}(?![a-z\d_]|[A-Z](?![a-z]))",
    r"\{\d*\}|(?=[$%{])(?:(?<![A-Za-z])|(?<=\}\p{L}[^{}]{0,200}))[$%]?(?:\{\{[^{}]*+\}\}|\{[^{}]*+\})",
    rf"{ANSI}[\d;]*+[A-Za-z]|[\0-\x08\x0e-\x1a]|::(?!\S)|\([&_]\w\)|'[{{}}#]'|(?=[*>]{{1,2}}\Z)(?<=\b\p{{Lu}}\p{{Ll}}+:?).+",
)
"""Syntax whose ends are known, so that a word may touch it: `{0}px`, `%1$sLearn more%2$s`, `For example::`."""

_CODE = (
    r"`[^`'\s=(]++'(?![^\s.,:;)])|(?<!`)(?P<ticks>`++)[^`\n]++(?P=ticks)|\[code\].{0,500}?\[/code\]|<[%?].{0,500}?[%?]>"
)
_ENCLOSED = compiled(
    _CODE,
    r"<(?:[|<#@$!][^<>\n]{0,200}|[\p{L} ]{0,200}\p{L})>|\b[A-Z]:(?:\\[\w.]++(?: [\w()]++){0,3}(?=\\))++",
    rf"(?<![{WORD_CHARACTER}{SIGN}])(?!%{CONVERSION}\b)(?P<signs>[$%@#\~\^=\|*_+§]{{1,3}})[\p{{L}}\\].{{0,200}}?"
    rf"(?:(?<=[\p{{L}}.!?])|(?<=\S)(?=\$))(?P=signs)(?![{WORD_CHARACTER}{SIGN}(])",
)
# Chinese follows an address with no space, so it belongs to one only after a sign such as a slash.
_RUN = compiled(rf"(?:(?<!\d)[%$]{OBJECT}|[^\s{_NO_SPACES}{EDGE}{OBJECT}—…]|(?<=[a-z\d][/=#_])\p{{Lo}}++)++")
# A dash or an ellipsis ends a run, but no sentence joins twenty words with them and no space.
_LINK = rf"[^\s{_NO_SPACES}{EDGE}{OBJECT}—…]"
_CHAIN = compiled(rf"(?<!{_LINK})(?:{_LINK}++[—…]++){{20,}}+{_LINK}*+")
_OPENING = compiled(r"(?:\p{L}{1,2}['’](?=\W)|[(¡¿–\p{Quotation_Mark}\p{Cf}])*+")
_CLOSING = compiled(r"(?r)(?:['’]s|[)\p{Terminal_Punctuation}\p{Quotation_Mark}\p{Cf}])*+")
_LEADING = compiled(r"[\W_]*")
_ALWAYS = compiled(rf"(?:{EMOJI}|{OBJECT})++")

_HAS_PROSE = compiled(
    # Two words in a row, an argument that is a word, a word at an end, and a run too long for one word.
    r"(?<![\w.$%\-])\p{L}\p{Ll}++,? \p{L}\p{Ll}++(?![\w=(\\])|(?<![/=#\p{Lo}])\p{Lo}{4}",
    r"\w\{\p{Lu}\p{Ll}{2}|\w\|\p{L}{3,}+[|}]|[\]}>]\p{L}\p{Ll}{2}",
    r"^\p{L}\p{Ll}{2,}+[{|<*^~#$%&\\]|^&\p{L}{3}|^\*++\p{Lu}\p{Ll}|^(?:%\w|\{\w*+\})/\p{Ll}{3,}+$",
    rf"^[\p{{L}}\p{{Pd}},.;!?…]{{{_LONGEST_WORD}}}",
    # With digits, only a comma between words tells it from a hash or a key.
    rf"^(?=.{{0,200}}?\p{{Ll}}{{2}},\p{{L}}{{2}})[\p{{L}}\p{{N}}\p{{Pd}},.;!?…'’()]{{{_LONGEST_WORD}}}",
    CHOICE.pattern,
)
# A whole message such as `MMM d, yyyy`, where `DD` must not become `TT`.
_DATE_PATTERN = compiled(
    r"\A(?=.{0,60}(?:yy|YY|MM|HH|mm:|:mm))"
    r"(?:[^\w\[']{0,3}+(?:\[\w+\]|'\w+'|Do|(?P<field>[dDMyYEHhmsaAzZL])(?P=field)*+)){2,12}\W*+\Z"
)
# A placeholder may name its format, as in `{share, number, percent}`.
_NO_PROSE = compiled(
    _CODE,
    r"\{%.{0,500}?%\}",
    r"\{\s*+[\w.]++\s*+,\s*+(?:number|date|time)\s*+[,}][^{}]*+|\{\{\s*+[\w.]++,\s*+\w++(?:\([^()]*+\))?\s*+\}\}",
    _DATE_PATTERN.pattern,
)
_LABEL = compiled(r"\[\p{Ll}{3,}\]|[\W_]*+\p{Lu}(?:[&_]?\p{Ll}){2,}+[\W_]*+")


def syntax_spans(text: str) -> Iterator[Span]:
    """They are in no order, and may overlap."""
    always, closed = ([found.span() for found in pattern.finditer(text)] for pattern in (_ALWAYS, CLOSED))
    yield from always + closed
    yield from (found.span() for pattern in (_DATE_PATTERN, _CHAIN) for found in pattern.finditer(text))
    text = filled(text, always, OBJECT)
    odd = bytearray(len(text))
    for found in _NOT_PROSE.finditer(filled(text, closed, _CLOSED)):
        odd[found.start()] = 1
    whole = filled(text, [*groups(text), *closed], "~")
    for run in _RUN.finditer(whole):
        start = _OPENING.match(whole, *run.span()).end()
        end = _CLOSING.match(whole, start, run.end()).start()
        if odd.find(1, start, end) >= 0 or end - start > _LONGEST_WORD:
            while end < run.end() and text[end] in _LEADING.match(text, start, start + 3)[0]:
                end += 1  # The last colon of `:smile:` is its own.
            yield start, end


def groups(text: str) -> list[Span]:
    """The stretches in which a space ends no run: code, brackets, folders, and what stands between two like signs."""
    spans = [found.span() for found in _ENCLOSED.finditer(text)]
    ends, position = brackets(filled(text, spans, "~")), 0
    for start in sorted(ends):
        if start >= position and (text[start] != "(" or _is_call(text, start, ends[start])):
            spans.append((start, position := ends[start]))
    broken = (head.start() for head in CHOICE.finditer(filled(text, spans, "~")))
    return spans + [(start, len(text)) for start in [next(broken, None)] if start is not None]


def has_prose(syntax: str, is_alone: bool) -> bool:
    """Whether a reader would see words in it. One word is a placeholder's name, unless it is a whole message."""
    return bool(_HAS_PROSE.search(_NO_PROSE.sub("", syntax)) or (is_alone and _LABEL.fullmatch(syntax)))


def filled(text: str, spans: Iterable[Span], filler: str) -> str:
    characters = list(text)
    for start, end in spans:
        characters[start:end] = filler * (end - start)
    return "".join(characters)


def _is_call(text: str, start: int, end: int) -> bool:
    """Unlike a sentence's parentheses, those of `$t(a, b)` and `((name))` touch something."""
    touches = regex.search(rf"[A-Za-z]\(|{SIGN}\(|\(\(", text[max(start - 1, 0) : start + 2])
    return bool(touches or regex.match(SIGN, text[end : end + 1])) and text[start : min(end, start + 200)].isascii()
