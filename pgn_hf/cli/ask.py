"""`pgn-hf ask`: answer a question from documents, and cite the sentences that the answer rests on."""

import argparse
import sys

from .data_flags import add_column_flags, add_encoding_flag, reader_options
from .generate_flags import add_generate_flags, generate_options, load_pipeline


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pgn-hf ask",
        description="Answer a question from documents. A citation is where a sentence came from, not proof of it.",
    )
    parser.add_argument("question", metavar="QUESTION")
    parser.add_argument(
        "--document",
        action="append",
        required=True,
        metavar="FILE",
        help="a document or a table, or - for standard input; repeat the flag for several",
    )
    parser.add_argument("--json", action="store_true", help="write one object, with the citations and the notes")
    parser.add_argument("--strict", action="store_true", help="write all, then exit with 1 if the answer lost anything")
    add_column_flags(parser, target=False)
    add_encoding_flag(parser)
    add_generate_flags(parser)
    return parser.parse_args(argv)


def run(arguments: argparse.Namespace) -> None:
    from ..jobs.answering import read_documents, with_marks
    from ..notes import is_loss
    from ..tasks.answering import AnsweringPipeline, asked
    from ..text.printing import print_json, printable

    row = asked(arguments.question, read_documents(arguments.document, **reader_options(arguments)))
    # Taking one result stops short of the stream's closing warnings, which count rows.
    result = next(load_pipeline(arguments, AnsweringPipeline).stream([row], **generate_options(arguments)))
    if arguments.json:
        result |= row | {"documents": [document.text for document in row["documents"]]}
        print_json(result)
    else:
        print(with_marks(result))
    for each in result["notes"]:
        print(printable(f"{each['kind']}: {each['message']}"), file=sys.stderr)
    if arguments.strict and any(map(is_loss, result["notes"])):
        raise ValueError("The answer was written, but --strict doesn't allow its notes.")
