"""SubRip and WebVTT. A cue's lines are one unit, or one for each speaker, and are wrapped again as they were."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

from pysubs2 import SSAFile

from .html_tokens import IN_HTML, MARKUP, entity, html_tokens, one_space, text_tokens
from .lines import PARAGRAPH, LineIndex, wrap_like
from .marks import Escapes, Run
from .tokens import pair, peeled, runs
from .units import Context, Part, SourcePassage, Span, TextBlock, Unit

_NO_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_TIMING = re.compile(r"^(?:\d+[ \t]*\n)?(?P<times> *\d.*-->.*)\n?", re.MULTILINE)
_BROKEN_TIMING = re.compile(r"^ *\d+:\d+:\d+[,.]", re.MULTILINE)
_SPEAKER = re.compile(r"^(?:<[^<>]*>|\{\\[^{}]*\}| )*+(?:[-–—](?!\d) *|>> *|&gt;&gt; *)|^(?=<v[ .])", re.MULTILINE)
_UNSAFE = re.compile(f"{MARKUP}|-->")
# WebVTT has entities. SubRip players would show them, so they are the last resort there.
_ESCAPES = {"vtt": replace(IN_HTML, unsafe=_UNSAFE), "srt": Escapes(entity, _UNSAFE)}


def parts(source: str, context: Context, format: Literal["srt", "vtt"]) -> Iterator[Part]:
    lines = LineIndex(source)
    if format == "vtt" and not source.lstrip().startswith("WEBVTT"):
        raise ValueError("line 1: a WebVTT file starts with WEBVTT.")
    for start, end in _cue_texts(source, format, lines):
        if text := source[start:end].strip():
            first = source.index(text, start)
            yield TextBlock(first, first + len(text))
        speakers = list(_SPEAKER.finditer(source, start, end))
        starts, ends = [start, *(m.end() for m in speakers)], [*(m.start() for m in speakers), end]
        for first, last in zip(starts, ends, strict=True):
            yield from _speech(source, first, last, lines, _ESCAPES[format])


def _cue_texts(source: str, format: str, lines: LineIndex) -> Iterator[Span]:
    cue_end = None
    for paragraph in PARAGRAPH.finditer(source):
        timings = list(_TIMING.finditer(source, *paragraph.span()))
        starts = [*(timing.start() for timing in timings), paragraph.end()]
        # A cue goes on after a line of spaces. In SubRip it does so until the next one, even after an empty line.
        goes_on = cue_end and (format == "srt" or "\n\n" not in source[cue_end - 1 : paragraph.start()])
        if format == "vtt" and (timings or _NO_CUE.match(paragraph[0])):
            cue_end = None
        elif starts[0] > paragraph.start():
            if not goes_on or _BROKEN_TIMING.search(source, paragraph.start(), starts[0]):
                place = lines.place(paragraph.start())
                raise ValueError(f"{place}: this text is in no cue. A cue starts with its times.")
            yield paragraph.start(), (cue_end := starts[0])
        for timing, cue_end in zip(timings, starts[1:], strict=True):
            if not SSAFile.from_string(timing["times"], format_=format):
                example = "00:01:02,500 --> 00:01:04,000".replace(",", "." if format == "vtt" else ",")
                raise ValueError(f"{lines.place(timing.start('times'))}: the times must look like {example}.")
            yield timing.end(), cue_end


def _speech(source: str, start: int, end: int, lines: LineIndex, escapes: Escapes) -> Iterator[SourcePassage]:
    tokens, read = html_tokens(source[start:end], start, lines.place, one_space)
    tokens += text_tokens(source[read:end], read, one_space)
    for found in runs(pair(tokens, lone_blocks=False)):
        run = Run(peeled(found, fixed=True), lines.place)
        yield run.passage(partial(_write, source, run, escapes))


def _write(source: str, run: Run, escapes: Escapes, unit: Unit) -> list[str]:
    text = "".join(source[piece] if isinstance(piece, slice) else piece for piece in run.write(unit, escapes))
    return [wrap_like(source[run.start : run.end], text)]
