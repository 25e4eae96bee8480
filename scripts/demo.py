"""A chat model's cited answer, and English into German with t5-small, stock and wrapped. Nothing is trained."""

import argparse
import sys
import tempfile
import textwrap
from contextlib import chdir
from pathlib import Path

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, pipeline
from transformers.utils import logging

from pgn_hf.jobs.answering import read_documents, with_marks

CHAT_MODEL, QUESTION = "HuggingFaceTB/SmolLM2-135M-Instruct", "When is the boiler replaced, and who pays for repairs?"
DOCUMENTS = {
    "lease.md": "# Lease\n\nThe flat is let to Mei Lin from 1 March.\nThe landlord pays for repairs.\n",
    "letter.txt": "Dear Ms Lin,\n\nThe boiler will be replaced on 9 April.\n",
}
MODEL, PREFIX = "google-t5/t5-small", "translate English to German: "
SENTENCES = ["She was born in Łódź.", "We took the train to 京都.", "Save your changes."]
TASK_TITLE = "With `translate`, a string from an interface and a Markdown file:"
STRING = "%(count)s files were moved to <b>the archive</b>."
MARKDOWN = """\
# First steps

Read the [guide](docs/guide.md). It is **very** short.

- Start the server with `make run`.
"""


def cited_answer() -> str:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, text in DOCUMENTS.items():
            Path(name).write_text(text, encoding="utf-8")
        documents = read_documents(DOCUMENTS)
    # In bfloat16, the answer could differ from one processor to the next.
    return with_marks(pipeline("pointer-answering", model=CHAT_MODEL, dtype="float32")(QUESTION, documents))


def main() -> None:
    parser = argparse.ArgumentParser(prog="demo.sh", description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, metavar="SENTENCE")
    sentences = parser.parse_args().sentences
    sys.stdout.reconfigure(errors="backslashreplace")
    logging.disable_progress_bar()

    if sentences == SENTENCES:
        print(QUESTION, cited_answer(), "With t5-small, stock and wrapped:", sep="\n\n", end="\n\n")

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
