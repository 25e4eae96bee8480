"""`pgn-hf translate`: texts, tables, files and folders, with every sentence, placeholder, link and tag kept."""

import argparse

from .job_flags import run_task, task_parser

FORMATS = ("text", "markdown", "mdx", "html", "po", "json", "arb", "yaml", "android", "properties", "srt", "vtt")


def parse(argv: list[str]) -> argparse.Namespace:
    parser = task_parser(
        "translate",
        "Translate texts, a table's rows or a whole file, sentence by sentence, and keep placeholders, links and tags. "
        "An --input that ends in .txt, .md, .markdown, .mdx, .html, .htm, .xhtml, .po, .pot, .json, .arb, .yml, .yaml, "
        ".xml, .properties, .srt, .vtt comes back in its own format. --input and --output may be folders.",
        documents=False,
    )
    parser.add_argument("--format", choices=FORMATS, help="that of --input, where its suffix doesn't tell")
    parser.add_argument(
        "--update", action="store_true", help="translate only what is new or changed, and keep people's corrections"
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
    options = {name: getattr(arguments, name) for name in ("keep", "glossary", "markup", "format", "update")}
    run_task(arguments, "pointer-translation", keep_patterns=arguments.keep_pattern, **options)
