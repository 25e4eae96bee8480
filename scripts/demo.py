"""Translate English into German with t5-small, stock and wrapped. The head has had no training."""

import argparse
import sys
import textwrap

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, pipeline
from transformers.utils import logging

import pgn_hf  # noqa: F401 (registers the pipeline)

MODEL, PREFIX = "google-t5/t5-small", "translate English to German: "
SENTENCES = ["She was born in Łódź.", "We took the train to 京都.", "Save your changes."]
TASK_TITLE = "With `translate`, a string from an interface and a Markdown file:"
STRING = "%(count)s files were moved to <b>the archive</b>."
MARKDOWN = """\
# First steps

Read the [guide](docs/guide.md). It is **very** short.

- Start the server with `make run`.
"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="demo.sh", description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, metavar="SENTENCE")
    sentences = parser.parse_args().sentences
    sys.stdout.reconfigure(errors="backslashreplace")
    logging.disable_progress_bar()

    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)

    def compare(source: str, ours: str) -> None:
        batch = tokenizer(PREFIX + source, truncation=True, return_tensors="pt")
        stock = tokenizer.decode(model.generate(**batch, max_new_tokens=256)[0], skip_special_tokens=True)
        for name, text in ("source", source), ("stock", stock), ("pgn_hf", ours):
            print(f"{name:9}{textwrap.indent(text, ' ' * 9).strip()}")
        print()

    wrapped = pipeline("pointer-generator", model=MODEL)(sentences, prefix=PREFIX)
    for sentence, result in zip(sentences, wrapped, strict=True):
        compare(sentence, result["generated_text"])
    if sentences == SENTENCES:
        print(TASK_TITLE, end="\n\n")
        translate = pipeline("pointer-translation", model=MODEL, tgt_lang="de")
        for source, markup in (STRING, None), (MARKDOWN, "markdown"):
            compare(source, translate(source, markup=markup)[0]["translation_text"])


if __name__ == "__main__":
    main()
