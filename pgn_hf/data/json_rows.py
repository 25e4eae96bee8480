"""JSON Lines and JSON lists, one row at a time, and the tables that pandas writes as one object."""

import json
import re
from collections.abc import Iterator

from .columns import Record, Wanted
from .fields import DECODER
from .pandas_json import table_rows
from .text import MAX_ROW_CHARACTERS, too_long

_SPACE = re.compile(r"\s*")
_SCALAR_FIELD = r'\s*"[^"]*"\s*:\s*(?:"[^"]*"|[\w.+-]+)\s*'
_WRAPPER_START = re.compile(rf'\{{(?:{_SCALAR_FIELD},)*\s*"data"\s*:\s*\[(?=\s*\{{)')
_WRAPPER_END = re.compile(rf"(?:,{_SCALAR_FIELD})*\}}")
_NESTED_START = re.compile(r'\{\s*"(?:[^"\\]|\\.)*"\s*:\s*[\[{]')
_OPEN, _COMMA, _CLOSE = re.compile(r"\["), re.compile(","), re.compile(r"\]")
_LAYOUT = "The file must hold one object a line, or a list of objects."


class _Scanner:
    """A window that moves over the text, and always reaches further than the longest row allowed."""

    def __init__(self, pieces: Iterator[str], name: str) -> None:
        self.pieces, self.name = pieces, name
        self.text, self.position, self.line = "", 0, 1
        self.complete = self.is_whole = False

    @property
    def place(self) -> str:
        return f"{self.name}, line {self.line}"

    def more(self) -> bool:
        """Pass white space, and say whether anything follows."""
        while True:
            if not self.complete and len(self.text) - self.position <= MAX_ROW_CHARACTERS:
                self._refill()
            if not self._match(_SPACE):
                return self.position < len(self.text)

    def skip(self, pattern: re.Pattern[str]) -> bool:
        return self.more() and self._match(pattern)

    def record(self) -> Record:
        self.more()
        place = self.place
        try:
            value, end = DECODER.raw_decode(self.text, self.position)
        except json.JSONDecodeError as error:
            if self._may_go_on(error) and not self.is_whole:
                raise ValueError(f"{too_long(place)} {_LAYOUT}") from None
            line = self.line + self.text.count("\n", self.position, error.pos)
            where = f" on line {line}," if line > self.line else ""
            near = self.text[error.pos : error.pos + 30].partition("\n")[0]
            found = f"at {near!r}" if near else "at the end of the line"
            raise ValueError(f"{place}: broken JSON{where} {found} ({error.msg.removesuffix(' at')}).") from None
        except (RecursionError, ValueError):
            raise ValueError(f"{place}: the JSON is nested too deeply, or has a number that is too long.") from None
        if end - self.position > MAX_ROW_CHARACTERS:
            raise ValueError(f"{too_long(place)} {_LAYOUT}")
        if not isinstance(value, dict | str):
            raise ValueError(f"{place}: {self.text[self.position : end][:40]!r} is not an object. {_LAYOUT}")
        self._move(end)
        return place, value if isinstance(value, dict) else {"source": value}

    def lone_object(self) -> dict[str, object]:
        """All that the file has, if that is one object which starts with a nested field. It may be of any size."""
        if not (self.more() and _NESTED_START.match(self.text, self.position)):
            return {}
        try:
            value, end = DECODER.raw_decode(self.text, self.position)
        except (RecursionError, ValueError) as error:
            if self.is_whole or not (isinstance(error, json.JSONDecodeError) and self._may_go_on(error)):
                return {}  # `record` will say what is wrong.
            self.text, self.complete, self.is_whole = self.text + "".join(self.pieces), True, True
            return self.lone_object()
        while not self.complete and _SPACE.fullmatch(self.text, end):
            end -= self.position
            self._refill()
        return value if _SPACE.fullmatch(self.text, end) else {}

    def _may_go_on(self, error: json.JSONDecodeError) -> bool:
        """Whether the decoder may only have met the window's end."""
        cut_off = not self.complete and error.msg.startswith("Unterminated")
        return cut_off or error.pos - self.position > MAX_ROW_CHARACTERS

    def _match(self, pattern: re.Pattern[str]) -> bool:
        match = pattern.match(self.text, self.position)
        if match is None or match.end() == self.position:
            return False
        self._move(match.end())
        return True

    def _move(self, end: int) -> None:
        self.line += self.text.count("\n", self.position, end)
        self.position = end

    def _refill(self) -> None:
        parts, size = [self.text[self.position :]], 0
        for piece in self.pieces:
            parts.append(piece)
            size += len(piece)
            if size > MAX_ROW_CHARACTERS:
                break
        else:
            self.complete = True
        self.text, self.position = "".join(parts), 0


def read_json(
    pieces: Iterator[str], name: str, *, may_be_wrapped: bool, wanted: Wanted | None = None
) -> Iterator[Record]:
    """Read objects in a row, or a list of them. With `may_be_wrapped`, the list may be inside `{"data": ...}`."""
    scanner = _Scanner(pieces, name)
    wrapped = may_be_wrapped and scanner.skip(_WRAPPER_START)
    if not (wrapped or scanner.skip(_OPEN)):
        if (rows := table_rows(scanner.lone_object(), wanted)) is not None:
            yield from ((f"{name}, row {number}", row) for number, row in enumerate(rows, 1))
            return
        while scanner.more():
            yield scanner.record()
            scanner.skip(_COMMA)
        return

    while not scanner.skip(_CLOSE):
        yield scanner.record()
        if scanner.skip(_CLOSE):
            break
        if not scanner.skip(_COMMA):
            raise ValueError(f"{scanner.place}: broken JSON (a ',' or the list's closing ']' is missing).")
    if (wrapped and not scanner.skip(_WRAPPER_END)) or scanner.more():
        raise ValueError(f"{scanner.place}: broken JSON after the end of the list. {_LAYOUT}")
