"""Measure `pgn_hf.align` on sentences and their human translations that carry the same XLIFF <g> tags.

The tags are taken out, and each one of the source is projected onto the translation. Tags around a whole sentence or
around no word are not counted. Prints one JSON object for each file:
  exact        the share of tags that land on exactly the words that the translator tagged
  by_position  the same for a guess that needs no model: the words at the same relative place
  confident    the share of tags with a confidence of 0.7 or more, and how many of those are exact
  term_gone    the share that are still that confident once the tagged words are cut out of the translation
About 40 seconds for 300 sentences with t5-small, on one CPU core.
"""

import argparse
import json

import regex
from transformers.utils import logging

import pgn_hf
from pgn_hf.data.reader import read_rows
from pgn_hf.loading.models import load
from pgn_hf.text.words import Span

_TAG = regex.compile(r'<g id="(?P<id>\d+)">|(?P<close></g>)|<[^<>]*/>')


def untagged(text: str) -> tuple[str, dict[str, Span]]:
    """The plain text, and the span of each paired tag. A lone tag stands for a space."""
    plain, spans, opened, done = "", {}, [], 0
    for tag in _TAG.finditer(text):
        plain, done = plain + text[done : tag.start()], tag.end()
        if tag["id"]:
            opened.append((tag["id"], len(plain)))
        elif tag["close"]:
            name, start = opened.pop()
            spans[name] = start, len(plain)
        elif plain[-1:].strip():
            plain += " "
    return plain + text[done:], spans


def words(text: str, span: Span | None) -> list[Span]:
    start, end = span or (0, 0)
    return [word.span() for word in regex.finditer(r"\w+", text) if word.start() < end and word.end() > start]


def inner_tags(pair: dict[str, str]) -> tuple[str, str, list[tuple[Span, Span]]]:
    (source, tags), (target, gold) = untagged(pair["source"]), untagged(pair["target"])
    whole = words(source, (0, len(source)))
    inner = [name for name in tags if words(source, tags[name]) not in ([], whole) and words(target, gold.get(name))]
    return source, target, [(tags[name], gold[name]) for name in inner]


def is_confident(alignment: pgn_hf.Alignment, span: Span) -> bool:
    found = alignment.project(span)
    return found is not None and alignment.confidence(span, found) >= 0.7


def percent(hits: list[bool]) -> float | None:
    return round(100 * sum(hits) / len(hits), 1) if hits else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", help="tables with the columns source and target")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prefix", default="translate English to German: ")
    arguments = parser.parse_args()
    logging.disable_progress_bar()
    model, tokenizer = load(arguments.model)
    for file in arguments.files:
        rows = [row for row in map(inner_tags, read_rows(file).pairs()) if row[2]]
        sources, targets, tags = zip(*rows, strict=True)
        exact, by_position, confident = [], [], []
        for alignment, pairs in zip(
            pgn_hf.align(model, tokenizer, sources, targets, arguments.prefix), tags, strict=True
        ):
            target, scale = alignment.output, len(alignment.output) / len(alignment.source)
            for span, gold in pairs:
                found = alignment.project(span)
                exact.append(words(target, found) == words(target, gold))
                by_position.append(
                    words(target, (round(span[0] * scale), round(span[1] * scale))) == words(target, gold)
                )
                confident.append(is_confident(alignment, span))
        # Each sentence once more, without the words of its first tag.
        cut = [target[: pairs[0][1][0]] + target[pairs[0][1][1] :] for target, pairs in zip(targets, tags, strict=True)]
        without = pgn_hf.align(model, tokenizer, sources, cut, arguments.prefix)
        term_gone = [is_confident(alignment, pairs[0][0]) for alignment, pairs in zip(without, tags, strict=True)]
        report = {"file": file, "tags": len(exact), "exact": percent(exact), "by_position": percent(by_position)}
        of_confident = [hit for hit, is_sure in zip(exact, confident, strict=True) if is_sure]
        report["confident"] = {"share": percent(confident), "exact": percent(of_confident)}
        print(json.dumps(report | {"term_gone": percent(term_gone)}))


if __name__ == "__main__":
    main()
