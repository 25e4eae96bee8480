"""Holds an output to a record's form, with a stretch of the source for each value, and reads the record back."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..records.form import Form, FormPiece, Goals
from ..records.schema import Field
from ..text.values import TYPED, Value
from ..text.words import Span, word_spans
from .protocol import Choices, Report
from .stretches import Extents, LetterText, Moves, Places, Stretch, Stretches, StretchState, whole_places


class Member(NamedTuple):
    """A value, or an object with its `members`. Two are equal if they say the same."""

    field: Field
    places: tuple[Span, ...] = ()
    """In letters."""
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
        self._source, self._words = LetterText(tokenizer, source, oovs), word_spans(source)
        self._extents = {"string": Extents(self._source, self._words)}
        self._meant: defaultdict[tuple[str, Span], list[tuple[bool, Span]]] = defaultdict(list)
        for kind, found in values.items():
            self._extents[kind] = Extents(self._source, (way for each in found for way in each.writings), True)
            for value in found:
                for start, end in value.writings:
                    place = self._source.before[start], self._source.before[end]
                    self._meant[kind, place].append(((start, end) == value.span, value.span))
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
        progress = max(ended or cut, key=lambda each: len(each.steps))
        while len(progress.objects) > 1:
            progress = progress.closing()
        return progress.objects[0], progress.steps, bool(ended)

    def spans(self, value: Member) -> list[Span]:
        """Those of the source that it may mean. `5` is `5 million` only where the source has no plain 5."""
        if value.field.kind in TYPED:
            meant = [each for place in value.places for each in self._meant[value.field.kind, place]]
            return sorted({span for is_exact, span in meant if is_exact} or {span for _, span in meant})
        # With the letters that a model skipped.
        words, spans = self._words, (self._source.span(*place) for place in value.places)
        edges = ((bisect_right(words, start, key=_END), bisect_left(words, end, key=_START)) for start, end in spans)
        return sorted({(words[first][0], words[last - 1][1]) for first, last in edges})

    def stretches(self, goals: Goals, progress: Progress, step: int) -> list["_FormStretch | None"]:
        """What may come next. A list that has begun to repeat itself must end, so every output does."""
        items = Counter(member for member in progress.objects[-1].members if member.field.is_list)
        spent = {item.field for item, count in items.items() if count > _mentions(item)}
        found: list[_FormStretch | None] = []
        for piece, rest in self.form.pieces(goals, lambda field: field in self._fillable and field not in spent):
            if piece is None:
                found.append(None)
            else:
                is_span = piece.field and not piece.text
                extents = self._extents[piece.field.kind] if is_span else _fixed(self._tokenizer, piece.text)
                found.append(_FormStretch(self, extents, piece, rest, progress, step))
        return found

    def _can_fill(self, field: Field) -> bool:
        if field.fields:
            return any(map(self._can_fill, field.fields))
        return bool(field.options or self._extents[field.kind].ends)

    def _begun_after(self, places: Places, step: int) -> Places:
        """Where a value may hold the form's own marks, of two readings that meet, the one with more values stays."""
        begun = super()._begun_after(places, step)
        parts = sorted(
            (each for each in begun if isinstance(each, _FormStretch)), key=lambda each: len(each.progress.steps)
        )
        return {part: begun[part] for part in {(part.piece, part.rest): part for part in parts}.values()}

    def _find_moves(self, state: StretchState) -> Moves:
        """A model that never learnt the form gets the tokens that it knows best, and no line breaks between them."""
        moves = super()._find_moves(state)
        usual = self._usual(moves, state) if self.form.is_dense and state.places is not self.start.places else []
        is_inside = (not whole_places(*each) for id_ in usual for each in moves[id_].items())
        return {id_: moves[id_] for id_ in usual} if usual and all(is_inside) else moves

    def _usual(self, moves: Moves, state: StretchState) -> list[int]:
        """If only one fixed text can go on: the moves with a token that it has when it is tokenized alone."""
        places = state.places if state.pending else state.places | self._begun_after(state.places, state.step)
        texts = {
            part.extents.text
            for part, starts in places.items()
            if any(end < part.extents.reach(start) for end, start in starts.items())
        }
        return [] if len(texts) != 1 or self._source in texts else [id_ for id_ in texts.pop().ids if id_ in moves]


class _FormStretch(Stretch):
    """A piece of the form, begun at token number `step`, and the goals that may be left after it."""

    def __init__(
        self, owner: RecordConstraint, extents: Extents, piece: FormPiece, rest: Goals, progress: Progress, step: int
    ) -> None:
        super().__init__(extents)
        self.owner, self.piece, self.rest, self.progress, self.step = owner, piece, rest, progress, step

    def following(self, whole: list[Span], step: int) -> Collection[Stretch | None]:
        return self.owner.stretches(self.rest, self.ended(whole, step), step)

    def ended(self, whole: list[Span], step: int) -> Progress:
        piece, progress = self.piece, self.progress
        if piece.field is None:
            return (
                progress.closing() if piece.closes else progress._replace(chosen=step) if piece.is_forced else progress
            )
        if piece.field.fields:
            return progress._replace(objects=(*progress.objects, Member(piece.field)))
        value = Member(piece.field, () if piece.text else tuple(whole), piece.option)
        steps = ValueSteps(min(progress.chosen, self.step), self.step, step)
        return progress.adding(value)._replace(steps=(*progress.steps, steps), chosen=step)


_START, _END = itemgetter(0), itemgetter(1)


@lru_cache(maxsize=8192)
def _fixed(tokenizer: PointerGeneratorTokenizer, text: str) -> Extents:
    return Extents(LetterText(tokenizer, text), [(0, len(text))], are_whole=True)


def _mentions(item: Member) -> int:
    """How often the source can have it."""
    return min(map(_mentions, item.members), default=len(item.places) or 1)
