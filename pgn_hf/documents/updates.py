"""Merges a changed source into its translation, which people may have edited. The lock tells who wrote what.

Three lists of blocks are paired: the source's, the lock's and the target's. What people did around them is carried over
by `layouts`, or in a format with keys, by adding their keys and comments to the source's.
"""

import re
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

from .charsets import without_added_declaration
from .comments import comment_checksums, with_comments
from .fingerprints import Fingerprint, checksum, digest, paired
from .layouts import LayoutEdits, Remark
from .lines import LineIndex
from .lock import Locked, Record
from .pieces import signatures
from .reader import DocumentFile
from .units import Context, Document, Span, TextBlock, Unit, Written

_LINE_END = re.compile(r"\r\n?")
# What a block has of its entry's syntax: a catalogue's plural, and Android's end tag.
_KIND = re.compile(r"\Amsgstr\[|</\w+>\Z")
_OUTDATED = (
    "The source has changed, and a person's translation of the old one stays. "
    "Edit it, delete it, or if it is right, take its `!` out of the lock."
)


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
        target = target and replace(target, text=without_added_declaration(target.text, file.text))
        self.target = target.parse() if target else Document("", lambda _: ())
        self.theirs = [block for block in self.target.blocks if not block.is_empty]
        self.targets = self._prints(self.target, self.theirs, by_content=False)
        self.old_gaps = [self.record.head if self.record else "", *(old.gap for old in self.locked)]
        befores = list(enumerate(zip(self.locked, self.old_gaps, strict=False)))
        # From indexes of the lock, to those of the target and of the source.
        self.in_target = paired({at: Fingerprint(old.key, old.target, gap) for at, (old, gap) in befores}, self.targets)
        self.edited = {
            theirs for old, theirs in self.in_target.items() if self.locked[old].is_edited or self._is_touched(old)
        }
        if file.has_keys or not self.record:
            self.edited |= set(range(len(self.theirs))) - set(self.in_target.values())

        self.document = file.parse(context, self.target.source, edited={self.theirs[at].key for at in self.edited})
        known = {block.key for block in self.document.blocks} | {old.key for old in self.locked}
        self.added_keys = {block.key for block in self.theirs} - known if file.has_keys else set()
        if self.added_keys and file.format != "po":
            self.document = file.parse(context, self.target.source, added=self.added_keys)
        self.ours = self.document.blocks
        self.sources = self._prints(self.document, self.ours, by_content=True)
        self.in_source = paired({at: Fingerprint(old.key, old.source, gap) for at, (old, gap) in befores}, self.sources)
        self.in_source |= self._renamed() if file.has_keys else {}
        self.kept = dict(self._kept())
        self.outdated = {
            at
            for old, at in self.in_source.items()
            if at in self.kept
            and (self._has_changed(old) or (self.locked[old].is_outdated and not self._is_touched(old)))
        }
        self.layout = self._layout() if self.record and not file.has_keys else None
        self.settled = self.kept.keys() | (self.layout.deleted if self.layout else set())

        # With neither keys nor a lock, only their order tells which paragraph translates which.
        self.is_unpaired = self.has_target and not (record or file.has_keys or len(self.ours) == len(self.theirs))
        edges = [edge for at in sorted(self.settled) for edge in (self.ours[at].start, self.ours[at].end)]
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
        is_whole = not self.units and all(at in self.settled or block.is_empty for at, block in enumerate(self.ours))
        if is_whole and self.record and self.record.source == source:
            return Merged(None, self.record, list(self._outdated()))

        parts = _cut(written.text, written.blocks)
        record = self._record(source, parts)
        if is_whole and self.has_target and not self.record:
            return Merged(None, record, [])
        remarks = [Remark(self.theirs[at].start, self.theirs[at].end) for at in self.edited - set(self.kept.values())]
        if self.layout:
            text, more = self.layout.applied(parts, self.document.newline)
        else:
            known = {*record.head.split(), *self.old_gaps[0].split()}
            text, more = with_comments(self.file.format, parts, self.document, self.target, known)
        return Merged(text, record, [*self._outdated(), *self._findings(sorted(remarks + more))])

    def _record(self, source: str, parts: Sequence[str]) -> Record:
        head, *gaps = self._signatures(parts)
        targets = list(map(self._digest, parts[1::2]))
        for old, at in self.in_source.items():
            if at in self.settled and at not in self.kept:  # So that a person can put it back.
                targets[at] = self.locked[old].target
        blocks = [
            Locked(own.key, own.digest, targets[at], gaps[at], self.kept.get(at) in self.edited, at in self.outdated)
            for at, own in self.sources.items()
            if own.key not in self.added_keys
        ]
        if self.file.has_keys:
            blocks.sort(key=lambda old: old.key)
            head = " ".join(sorted(comment_checksums(self.file.format, self.document)))
        return Record(source, "", head, blocks)

    def _renamed(self) -> dict[int, int]:
        """Edited messages whose key has changed. In a catalogue the text is the key, so a like text will do."""

        def keyed(text: str, digest: str) -> Fingerprint:
            return Fingerprint("".join(_KIND.findall(text)) + digest * (self.file.format != "po"), digest)

        olds = {
            old: keyed(_text(self.target, self.theirs[theirs]), self.locked[old].source)
            for old, theirs in self.in_target.items()
            if theirs in self.edited and old not in self.in_source
        }
        known = {block.key for block in self.theirs} | {old.key for old in self.locked}
        news = {
            at: keyed(_text(self.document, block), self.sources[at].digest)
            for at, block in sorted(enumerate(self.ours), key=lambda each: each[1].key)
            if block.key not in known
        }
        return paired(olds, news, only_alike=True)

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

    def _layout(self) -> LayoutEdits:
        # Writing sets such things as a page's language, with or without a translation.
        plain = self.document.write(self.document.units)
        ours, theirs = _cut(plain.text, plain.blocks), _parts(self.target, self.theirs)
        # A target with none of its paragraphs left is to be made anew.
        stale = [
            old
            for old in self.in_source
            if self._has_changed(old) or self.locked[old].is_outdated or not self.in_target
        ]
        return LayoutEdits(self.old_gaps, ours, theirs, self.in_source, self.in_target, stale)

    def _outdated(self) -> Iterator[Finding]:
        lines, units, starts = LineIndex(self.document.source), self.document.units, self.document.unit_starts
        for block in (self.ours[at] for at in sorted(self.outdated)):
            last = bisect_right(starts, block.end - 1) - 1
            place = units[last].place if last >= 0 and starts[last] >= block.start else lines.place(block.start)
            yield Finding("outdated", place, _OUTDATED)

    def _findings(self, remarks: Sequence[Remark]) -> Iterator[Finding]:
        lines = LineIndex(self.target.source)
        for start, end, message in remarks:
            text = self.target.source[start:end]
            place = f"{lines.place(end - len(text.lstrip()))} of the old translation"
            if message:
                yield Finding("outdated", place, message)
            elif any(map(str.isalnum, text)):
                yield Finding("edit_dropped", place, f"The source has no more place for a person's {text.strip()!r}.")

    def _is_touched(self, old: int) -> bool:
        """Whether a person has edited it since the last run."""
        return self.locked[old].target != self.targets[self.in_target[old]].digest

    def _has_changed(self, old: int) -> bool:
        return self.locked[old].source != self.sources[self.in_source[old]].digest

    def _moved_in(self, at: int, theirs: int) -> str:
        """The target's text, indented as its place in the source is."""
        text = _text(self.target, self.theirs[theirs])
        if "\n" not in text:
            return text
        return text.replace(_indent(self.target, self.theirs[theirs]), _indent(self.document, self.ours[at]))

    def _prints(self, document: Document, blocks: Sequence[TextBlock], by_content: bool) -> dict[int, Fingerprint]:
        gaps = self._signatures(_parts(document, blocks))
        return {
            at: Fingerprint(block.key, self._digest((by_content and block.content) or _text(document, block)), gaps[at])
            for at, block in enumerate(blocks)
        }

    def _digest(self, text: str) -> str:
        """Line ends are no change, and nor is wrapping a paragraph anew."""
        return digest(_LINE_END.sub("\n", text) if self.file.has_keys else re.sub(r"[ \t\r\n]+", " ", text))

    def _signatures(self, parts: Sequence[str]) -> list[str]:
        return [""] * len(parts[::2]) if self.file.has_keys else signatures(parts[::2])


def _text(document: Document, block: TextBlock) -> str:
    return document.source[block.start : block.end]


def _indent(document: Document, block: TextBlock) -> str:
    line = document.source[document.source.rfind("\n", 0, block.start) + 1 : block.start]
    return "\n" + line[: len(line) - len(line.lstrip(" \t"))]


def _cut(text: str, blocks: Sequence[Span]) -> list[str]:
    """Its gaps and its blocks, in turn."""
    return [text[start:end] for start, end in pairwise([0, *chain.from_iterable(blocks), len(text)])]


def _parts(document: Document, blocks: Sequence[TextBlock]) -> list[str]:
    return _cut(document.source, [(block.start, block.end) for block in blocks])
