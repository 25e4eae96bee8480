"""`pgn-hf translate`: texts, tables and whole files, with every sentence, placeholder, link and tag kept."""

import argparse

from .job_flags import run_task, task_parser


def parse(argv: list[str]) -> argparse.Namespace:
    parser = task_parser(
        "translate",
        "Translate texts, a table's rows or a whole file, sentence by sentence, and keep placeholders, links and tags. "
        "An --input that ends in .txt, .md, .markdown, .html, .htm, .xhtml, .po, .pot, .json, .srt, .vtt "
        "comes back in its own format.",
        documents=False,
    )
    add_translation_flags(parser)
    return parser.parse_intermixed_args(argv)


def add_translation_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("translation (--tgt-lang is a code such as de, for any model)")
    group.add_argument("--keep", action="append", default=[], metavar="TERM", help="never translate this; repeatable")
    group.add_argument("--keep-pattern", action="append", default=[], metavar="REGEX", help="nor what this matches")
    group.add_argument("--glossary", metavar="FILE", help="a table with two columns: a term, and its translation")
    group.add_argument(
        "--markup", choices=["html", "markdown"], help="how the texts are written (default: by a file's suffix)"
    )


def run(arguments: argparse.Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("keep", "glossary", "markup")}
    run_task(arguments, "pointer-translation", keep_patterns=arguments.keep_pattern, **options)
