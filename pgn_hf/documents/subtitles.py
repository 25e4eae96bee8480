"""SubRip and WebVTT. A cue's lines are one unit, or one for each speaker, and are wrapped again as they were."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

from pysubs2 import SSAFile

from .html_tokens import IN_HTML, MARKUP, entity, html_tokens, one_space, text_tokens
from .lines import PARAGRAPH, Lines, wrap_like
from .marks import Escapes, Run
from .tokens import pair, peeled, runs
from .units import Passage, Unit

_NO_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_TIMING = re.compile(r"^(?:\d+[ \t]*\n)?(?P<times> *\d.*-->.*)\n?", re.MULTILINE)
_SPEAKER = re.compile(r"^(?:<[^<>]*>|\{\\[^{}]*\}| )*+(?:[-–—](?!\d) *|>> *|&gt;&gt; *)|^(?=<v[ .])", re.MULTILINE)
_UNSAFE = re.compile(f"{MARKUP}|-->")
# WebVTT has entities. SubRip players would show them, so they are the last resort there.
_ESCAPES = {"vtt": replace(IN_HTML, unsafe=_UNSAFE), "srt": Escapes(entity, _UNSAFE)}


def passages(source: str, language: str | None, format: Literal["srt", "vtt"]) -> Iterator[Passage]:
    lines = Lines(source)
    if format == "vtt" and not source.lstrip().startswith("WEBVTT"):
        raise ValueError("line 1: a WebVTT file starts with WEBVTT.")
    for block in PARAGRAPH.finditer(source):
        timings = list(_TIMING.finditer(source, *block.span()))
        if format == "vtt" and _NO_CUE.match(block[0]) and not timings:
            continue
        if not timings or (format == "srt" and timings[0].start() > block.start()):
            raise ValueError(f"{lines.place(block.start())}: this text is in no cue. A cue starts with its times.")
        for timing, end in zip(timings, [*(timing.start() for timing in timings[1:]), block.end()], strict=True):
            if not SSAFile.from_string(timing["times"], format_=format):
                example = "00:01:02,500 --> 00:01:04,000".replace(",", "." if format == "vtt" else ",")
                raise ValueError(f"{lines.place(timing.start('times'))}: the times must look like {example}.")
            speakers = list(_SPEAKER.finditer(source, timing.end(), end))
            starts, ends = [timing.end(), *(m.end() for m in speakers)], [*(m.start() for m in speakers), end]
            for start, stop in zip(starts, ends, strict=True):
                yield from _speech(source, start, stop, lines, _ESCAPES[format])


def _speech(source: str, start: int, end: int, lines: Lines, escapes: Escapes) -> Iterator[Passage]:
    tokens, read = html_tokens(source[start:end], start, lines.place, one_space)
    tokens += text_tokens(source[read:end], read, one_space)
    for found in runs(pair(tokens, lone_blocks=False)):
        run = Run(peeled(found, fixed=True), lines.place)
        yield run.passage(partial(_write, source, run, escapes))


def _write(source: str, run: Run, escapes: Escapes, unit: Unit) -> list[str]:
    text = "".join(source[piece] if isinstance(piece, slice) else piece for piece in run.write(unit, escapes))
    return [wrap_like(source[run.start : run.end], text)]
