"""Holds an output to a record's form, with a stretch of the source for each value, and reads the record back."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..records.form import SHORT, Form, FormPiece, Goals
from ..records.schema import Field
from ..text.values import Value
from ..text.words import Span
from .protocol import Choices, Report
from .record_values import ValueExtents, spellings_of
from .stretches import Extents, LetterText, Moves, Places, Stretches, StretchState, TextStretch, whole_places
from .token_index import index_of

_LEAST_REPEATS = 3
_LAYOUT = re.compile(r"[^\S ]|  ")


class Member(NamedTuple):
    """A value, or an object with its `members`. Two are equal if they say the same."""

    field: Field
    places: tuple[Span, ...] = ()
    option: Any = None
    members: tuple["Member", ...] = ()


class ValueSteps(NamedTuple):
    """Numbers of tokens: the first that chose to give a value, its own first, and the one that went on after it."""

    chosen: int
    first: int
    after: int


class Progress(NamedTuple):
    """What an output has so far: the objects that are still open, and the steps of each value, in order."""

    objects: tuple[Member, ...]
    steps: tuple[ValueSteps, ...] = ()
    chosen: int = 1

    def adding(self, member: Member) -> "Progress":
        *outer, last = self.objects
        return self._replace(objects=(*outer, last._replace(members=(*last.members, member))))

    @property
    def rank(self) -> tuple[int, int]:
        """A value may hold the form's own marks. Of two readings, that with more and shorter values is meant."""
        return len(self.steps), sum(steps.first - steps.after for steps in self.steps)

    def closing(self) -> "Progress":
        return self._replace(objects=self.objects[:-1]).adding(self.objects[-1])


class RecordConstraint(Stretches):
    """`values` are the source's numbers and dates, by kind."""

    def __init__(
        self,
        tokenizer: PointerGeneratorTokenizer,
        source: str,
        oovs: list[str],
        form: Form,
        values: Mapping[str, Sequence[Value]],
    ) -> None:
        self.form, self._tokenizer = form, tokenizer
        self._spellings = spellings_of(tokenizer, source, oovs, values, is_stock=form.marks is not SHORT)
        self._is_loose = not (form.is_dense or form.marks is SHORT)
        self._fillable = {field for field in form.labels if self._can_fill(field)}
        super().__init__(tokenizer, oovs, filter(None, self.stretches(form.start, Progress((Member(form.root),)), 1)))

    def choices(self, state: StretchState) -> Choices:
        """The usual next token of a fixed text is named, so that it can be drafted."""
        usual = self._usual(self._moves(state), state)
        return Choices(super().choices(state).allowed, usual if len(usual) == 1 else ())

    def report(self, text: str) -> Report:
        return Report(fields={"constraint": self})

    def read(self, ids: Sequence[int]) -> tuple[Member, Sequence[ValueSteps], bool]:
        """The record, its values' steps, and whether it is whole. A value that was cut short is left out."""
        has_ended = ids[-1] == self._end_id
        state = self.after(ids[:-1] if has_ended else ids)
        ended, cut = [], []
        for part, starts in state.places.items():
            assert isinstance(part, _FormStretch)
            cut.append(part.progress)
            if has_ended and (whole := whole_places(part, starts)) and None in part.following(whole, state.step):
                ended.append(part.ended(whole, state.step))
        progress = max(ended or cut, key=lambda each: each.rank)
        while len(progress.objects) > 1:
            progress = progress.closing()
        return progress.objects[0], progress.steps, bool(ended)

    def stretches(self, goals: Goals, progress: Progress, step: int) -> list["_FormStretch | None"]:
        """What may come next. A list that has begun to repeat itself must end, so every output does."""
        items = Counter(member for member in progress.objects[-1].members if member.field.is_list)
        spent = {item.field for item, count in items.items() if count > _mentions(item)}
        # So must the record of a stock model that gives field after field the same few values.
        places = [
            member.places for member in progress.objects[-1].members if member.places and not member.field.is_list
        ]
        if self._is_loose and len(places) - len(set(places)) >= max(len(set(places)), _LEAST_REPEATS):
            spent = self._fillable
        found: list[_FormStretch | None] = []
        for piece, rest in self.form.pieces(goals, lambda field: field in self._fillable and field not in spent):
            if piece is None:
                found.append(None)
            elif piece.field and not piece.text:
                found += [
                    _FormStretch(self, each, piece, rest, progress, step) for each in self._spellings[piece.field.kind]
                ]
            else:
                found.append(_FormStretch(self, _fixed(self._tokenizer, piece.text), piece, rest, progress, step))
        return found

    def _can_fill(self, field: Field) -> bool:
        if field.fields:
            return any(map(self._can_fill, field.fields))
        return bool(field.options or any(each.ends for each in self._spellings[field.kind]))

    def _begun_after(self, places: Places, step: int) -> Places:
        """Of two readings that meet, one stays."""
        begun: dict[Any, dict[int, int]] = super()._begun_after(places, step)
        ranked = sorted(begun, key=lambda part: part.progress.rank)
        return {part: begun[part] for part in {(each.extents, each.piece, each.rest): each for each in ranked}.values()}

    def _find_moves(self, state: StretchState) -> Moves:
        """A model that never learnt the form gets the tokens that it knows best."""
        moves = super()._find_moves(state)
        if self.form.marks is SHORT:
            return moves
        moves = {id_: moves[id_] for id_ in self._well_spaced(moves, state)} or moves
        usual = [] if state.places is self.start.places else self._usual(moves, state)
        if usual and not any(whole_places(*each) for id_ in usual for each in moves[id_].items()):
            return {id_: moves[id_] for id_ in usual}
        return moves

    def _usual(self, moves: Moves, state: StretchState) -> list[int]:
        """If only one fixed text can go on: the moves with a token that it has when it is tokenized alone."""
        places = state.places if state.pending else state.places | self._begun_after(state.places, state.step)
        live = {
            part.extents
            for part, starts in places.items()
            if any(end < part.extents.reach(start) for end, start in starts.items())
        }
        if len(live) != 1 or isinstance(extents := live.pop(), ValueExtents):
            return []
        return [id_ for id_ in extents.text.ids if id_ in moves]

    def _well_spaced(self, moves: Moves, state: StretchState) -> Iterator[int]:
        """A model that can't write what it wants would spell `n o n e`, or join words, or lay its JSON out."""
        ends = [(part.extents, start, end) for part, starts in state.places.items() for end, start in starts.items()]
        is_gap = [start < end and end in extents.text.gaps for extents, start, end in ends]
        is_edge = any(start == end or extents.end_of(start, end) for extents, start, end in ends)
        tokens = index_of(self._vocabulary, True, state.pending).tokens
        for id_ in moves:
            text = tokens[id_].after(True) if id_ in tokens else ""
            if text.startswith(" "):
                fits = not state.blanks and (is_edge or any(is_gap))
            else:
                fits = bool(state.blanks) or not (all(is_gap) and text[:1].isalnum())
            if fits and not _LAYOUT.search(text):
                yield id_


class _FormStretch(TextStretch):
    """A piece of the form, begun at token number `step`, and the goals that may be left after it."""

    def __init__(
        self, owner: RecordConstraint, extents: Extents, piece: FormPiece, rest: Goals, progress: Progress, step: int
    ) -> None:
        super().__init__(extents)
        self.owner, self.piece, self.rest, self.progress, self.step = owner, piece, rest, progress, step

    def following(self, whole: list[Span], step: int) -> Collection[TextStretch | None]:
        return self.owner.stretches(self.rest, self.ended(whole, step), step)

    def ended(self, whole: list[Span], step: int) -> Progress:
        piece, progress = self.piece, self.progress
        if piece.field is None:
            return (
                progress.closing() if piece.closes else progress._replace(chosen=step) if piece.is_neutral else progress
            )
        if piece.field.fields:
            return progress._replace(objects=(*progress.objects, Member(piece.field)))
        places = self.extents.spans(whole) if isinstance(self.extents, ValueExtents) else ()
        value = Member(piece.field, places, piece.option)
        steps = ValueSteps(min(progress.chosen, self.step), self.step, step)
        return progress.adding(value)._replace(steps=(*progress.steps, steps), chosen=step)


@lru_cache(maxsize=8192)
def _fixed(tokenizer: PointerGeneratorTokenizer, text: str) -> Extents:
    return Extents(LetterText(tokenizer, text), [(0, len(text))], are_whole=True)


def _mentions(item: Member) -> int:
    """How often the source can have it."""
    return min(map(_mentions, item.members), default=len(item.places) or 1)
