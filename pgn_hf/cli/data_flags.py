"""The flags that say how to read an input, shared by the commands."""

import argparse
from typing import Any


def add_column_flags(parser: argparse.ArgumentParser, *, target: bool = True) -> None:
    parser.add_argument(
        "--source-column",
        action="append",
        default=[],
        dest="source_columns",
        metavar="NAME",
        help="the column to read; repeat the flag to join several (default: source, text, article, content, 正文, ...)",
    )
    if target:
        parser.add_argument(
            "--target-column",
            metavar="NAME",
            help="the column of wanted outputs (default: target, summary, highlights, title, 摘要, ...)",
        )
    parser.add_argument("--sheet", metavar="NAME", help="of a workbook that has several tables")
    parser.add_argument(
        "--repeated-headers",
        choices=("skip", "keep"),
        help="for rows that are like the header: skip them, as in files that were joined, or keep them as data",
    )
    parser.add_argument("--pad-rows", action="store_true", help="read the missing cells of a short row as empty")


def add_encoding_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="of text files, such as gb18030 or cp1252")


def add_dataset_flags(parser: argparse.ArgumentParser, *, split: bool = True) -> None:
    parser.add_argument("--dataset", metavar="NAME", help="a data set on the Hugging Face Hub, in place of a file")
    parser.add_argument("--dataset-config", metavar="NAME", help="the data set's configuration, such as 3.0.0")
    if split:
        parser.add_argument(
            "--split", metavar="NAME", help="such as test or 'test[:100]' (default: validation, else test)"
        )


def reader_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those of these flags that the command has, as keyword arguments for `read_rows`."""
    names = ["source_columns", "target_column", "sheet", "repeated_headers", "pad_rows", "encoding"]
    names += ["dataset", "dataset_config", "split"]
    return {name: getattr(arguments, name) for name in names if hasattr(arguments, name)}
