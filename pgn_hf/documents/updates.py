"""Merges a changed source into its translation, which people may have edited. The lock tells who wrote what.

Three lists of blocks are paired: the source's, the lock's and the target's. In a format with no keys, the gaps between
blocks are compared too, since that is where people add a paragraph or change a sample of code.
"""

import re
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from .charsets import without_declaration
from .comments import comment_checksum, comments, with_comment
from .fingerprints import Fingerprint, checksum, digest, paired
from .lines import LineIndex
from .lock import Locked, Record
from .reader import DocumentFile
from .units import Context, Document, Span, TextBlock, Unit, Written

_LINE_END = re.compile(r"\r\n?")
_STEPS = sorted(range(-8, 9), key=abs)


class Finding(NamedTuple):
    kind: str
    place: str
    message: str


class Merged(NamedTuple):
    """`text` is None if the target stays as it is."""

    text: str | None
    record: Record | None
    findings: Sequence[Finding]


class Update:
    """`units` are those to translate: all, if there is no `target`. With no `record`, people wrote the target."""

    def __init__(
        self, file: DocumentFile, context: Context, target: DocumentFile | None, record: Record | None
    ) -> None:
        self.file, self.has_target, self.record = file, target is not None, record if target else None
        self.locked = self.record.blocks if self.record else ()
        self.target = target.parse() if target else Document("", lambda _: ())
        self.theirs = [block for block in self.target.blocks if not block.is_empty]
        self.document = file.parse(context, self.target.source)
        known = {block.key for block in self.document.blocks} | {old.key for old in self.locked}
        self.added_keys = {block.key for block in self.theirs} - known if file.has_keys else set()
        if self.added_keys:
            self.document = file.parse(context, self.target.source, self.added_keys)
        self.ours = self.document.blocks

        self.sources = self._prints(self.document, self.ours, by_content=True)
        self.targets = self._prints(self.target, self.theirs, by_content=False)
        self.old_gaps = [self.record.head if self.record else "", *(old.gap for old in self.locked)]
        befores = list(zip(self.locked, self.old_gaps, strict=False))
        # From indexes of the lock, to those of the source and of the target.
        self.in_source = paired([Fingerprint(old.key, old.source, gap) for old, gap in befores], self.sources)
        self.in_target = paired([Fingerprint(old.key, old.target, gap) for old, gap in befores], self.targets)
        self.edited = {
            theirs
            for old, theirs in self.in_target.items()
            if self.locked[old].is_edited or self.locked[old].target != self.targets[theirs].digest
        }
        if file.has_keys or not self.record:
            self.edited |= set(range(len(self.theirs))) - set(self.in_target.values())
        self.kept = dict(self._kept())

        # With neither keys nor a lock, only their order tells which paragraph translates which.
        self.is_unpaired = self.has_target and not (record or file.has_keys or len(self.ours) == len(self.theirs))
        edges = [edge for at in sorted(self.kept) for edge in (self.ours[at].start, self.ours[at].end)]
        starts = [] if self.is_unpaired else self.document.unit_starts
        self.wanted = [index for index, start in enumerate(starts) if bisect_right(edges, start) % 2 == 0]
        self.units = [self.document.units[index] for index in self.wanted]

    def write(self, translated: Sequence[Unit]) -> Written:
        units = list(self.document.units)
        for index, unit in zip(self.wanted, translated, strict=True):
            units[index] = unit
        return self.document.write(units, {at: self._moved_in(at, theirs) for at, theirs in self.kept.items()})

    def merged(self, written: Written) -> Merged:
        if self.is_unpaired:
            counts = f"{len(self.theirs):,} paragraphs, where its source has {len(self.ours):,}"
            message = f"The target has no lock and {counts}, so it stands as it was. Make them agree, or remove it."
            return Merged(None, None, [Finding("outdated", "line 1", message)])
        source = checksum(self.file.source + "".join(block.anchor for block in self.ours))
        is_whole = not self.units and all(at in self.kept or block.is_empty for at, block in enumerate(self.ours))
        if is_whole and self.record and self.record.source == source:
            return Merged(None, self.record, [])

        texts = [written.text[start:end] for start, end in written.blocks]
        gaps = [written.text[start:end] for start, end in _between(written.blocks, len(written.text))]
        hashes = list(map(self._gap_checksum, gaps))
        blocks = [
            Locked(own.key, own.digest, self._digest(texts[at]), hashes[at + 1], self.kept.get(at) in self.edited)
            for at, own in enumerate(self.sources)
            if own.key not in self.added_keys
        ]
        head = hashes[0]
        if self.file.has_keys:
            blocks.sort(key=lambda old: old.key)
            found = comments(self.file.format, self.document.source, _gaps(self.document, self.ours))
            head = " ".join(sorted({comment_checksum(comment) for _, comment in found}))
        record = Record(source, "", head, blocks)
        if is_whole and self.has_target and not self.record:
            return Merged(None, record, [])

        dropped = [(self.theirs[at].start, self.theirs[at].end) for at in self.edited - set(self.kept.values())]
        for at, (start, end) in self._edited_gaps(hashes):
            if at is None:
                dropped.append((start, end))
            else:
                gaps[at] = self.target.source[start:end].replace("\n", self.document.newline)
        dropped += self._add_comments(gaps, head)
        text = "".join(gap + block for gap, block in zip(gaps, [*texts, ""], strict=True))
        return Merged(text, record, [*self._outdated(), *self._dropped(sorted(dropped))])

    def _kept(self) -> Iterator[tuple[int, int]]:
        """Blocks of the source, each with that of the target that stays in its place."""
        for old, at in self.in_source.items():
            theirs = self.in_target.get(old)
            if theirs is not None and (theirs in self.edited or not self._has_changed(old)):
                yield at, theirs
        # What the lock doesn't know is paired by its key and its order.
        free: defaultdict[str, deque[int]] = defaultdict(deque)
        for theirs in sorted(self.edited - set(self.in_target.values())):
            free[self.theirs[theirs].key].append(theirs)
        for at in sorted(set(range(len(self.ours))) - set(self.in_source.values())):
            if free[self.ours[at].key]:
                yield at, free[self.ours[at].key].popleft()

    def _edited_gaps(self, hashes: Sequence[str]) -> Iterator[tuple[int | None, Span]]:
        """Each with the gap that it replaces: the nearest to its old neighbours that is as the source's was."""
        if self.file.has_keys or not self.record:
            return
        in_source = {-1: -1, **self.in_source, len(self.locked): len(self.ours)}
        in_lock = {
            -1: -1,
            **{theirs: old for old, theirs in self.in_target.items()},
            len(self.theirs): len(self.locked),
        }
        gaps = _gaps(self.target, self.theirs)
        free = set(range(len(hashes)))
        for before, after in pairwise(sorted(in_lock)):
            start, end, old = gaps[before + 1][0], gaps[after][1], in_lock[after]
            is_in_order = in_lock[before] + 1 == old
            is_same = self._gap_checksum(self.target.source[start:end]) == self.old_gaps[old]
            if not is_same and (is_in_order or after > before + 1):
                beside = [
                    in_source[each] + (each < old) for each in (old - 1, old) if each in in_source and is_in_order
                ]
                near = (at + step for step in _STEPS for at in beside)
                at = next((at for at in near if at in free and hashes[at] == self.old_gaps[old]), None)
                free.discard(at)
                yield at, (start, end)

    def _add_comments(self, gaps: list[str], head: str) -> list[Span]:
        """Put in the comments that neither the old source nor the new one has. Gives those that found no place."""
        known = {*head.split(), *self.old_gaps[0].split()}
        places = {block.key: at for at, block in reversed(list(enumerate(self.ours)))}
        dropped = []
        for theirs, comment in comments(self.file.format, self.target.source, _gaps(self.target, self.theirs)):
            if comment_checksum(comment) not in known:
                at = places.get(self.theirs[theirs].key, -1) if theirs < len(self.theirs) else -1
                gap = with_comment(gaps[at], comment[0], self.document.newline, is_first=at == 0)
                gaps[at] = gap or gaps[at]
                dropped += [] if gap else [comment.span()]
        return dropped

    def _outdated(self) -> Iterator[Finding]:
        lines, units, starts = LineIndex(self.document.source), self.document.units, self.document.unit_starts
        for old, at in sorted(self.in_source.items(), key=lambda pair: pair[1]):
            if at in self.kept and self._has_changed(old):
                block = self.ours[at]
                last = bisect_right(starts, block.end - 1) - 1
                place = units[last].place if last >= 0 and starts[last] >= block.start else lines.place(block.start)
                yield Finding(
                    "outdated", place, "The source has changed, and a person's translation of the old one stays."
                )

    def _dropped(self, spans: Sequence[Span]) -> Iterator[Finding]:
        lines = LineIndex(self.target.source)
        for start, end in spans:
            if any(map(str.isalnum, text := self.target.source[start:end].strip())):
                place = f"{lines.place(start)} of the old translation"
                yield Finding("edit_dropped", place, f"The source has no more place for a person's {text!r}.")

    def _has_changed(self, old: int) -> bool:
        return self.locked[old].source != self.sources[self.in_source[old]].digest

    def _moved_in(self, at: int, theirs: int) -> str:
        """The target's text, indented as its place in the source is."""
        text = _text(self.target, self.theirs[theirs])
        if "\n" not in text:
            return text
        return text.replace(_indent(self.target, self.theirs[theirs]), _indent(self.document, self.ours[at]))

    def _prints(self, document: Document, blocks: Sequence[TextBlock], by_content: bool) -> list[Fingerprint]:
        texts = ((by_content and block.content) or _text(document, block) for block in blocks)
        return [
            Fingerprint(block.key, self._digest(text), self._gap_checksum(document.source[start:end]))
            for block, text, (start, end) in zip(blocks, texts, _gaps(document, blocks), strict=False)
        ]

    def _digest(self, text: str) -> str:
        """Line ends are no change, and nor is wrapping a paragraph anew."""
        return digest(_LINE_END.sub("\n", text) if self.file.has_keys else re.sub(r"[ \t\r\n]+", " ", text))

    def _gap_checksum(self, text: str) -> str:
        return (
            "" if self.file.has_keys else checksum(without_declaration(_LINE_END.sub("\n", text.lstrip("\ufeff"))))[:6]
        )


def _text(document: Document, block: TextBlock) -> str:
    return document.source[block.start : block.end]


def _indent(document: Document, block: TextBlock) -> str:
    line = document.source[document.source.rfind("\n", 0, block.start) + 1 : block.start]
    return "\n" + line[: len(line) - len(line.lstrip(" \t"))]


def _between(spans: Sequence[Span], length: int) -> list[Span]:
    return [(start, end) for (_, start), (end, _) in pairwise([(0, 0), *spans, (length, length)])]


def _gaps(document: Document, blocks: Sequence[TextBlock]) -> list[Span]:
    return _between([(block.start, block.end) for block in blocks], len(document.source))
