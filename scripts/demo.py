"""Translate English into German with t5-small, stock and wrapped. The head has had no training."""

import argparse
import sys

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, pipeline
from transformers.utils import logging

import pgn_hf  # noqa: F401 (registers the pipeline)

MODEL, PREFIX = "google-t5/t5-small", "translate English to German: "
SENTENCES = ["She was born in Łódź.", "We took the train to 京都.", "Hello {user}, your order has arrived."]


def main() -> None:
    parser = argparse.ArgumentParser(prog="demo.sh", description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, metavar="SENTENCE")
    sentences = parser.parse_args().sentences
    sys.stdout.reconfigure(errors="backslashreplace")
    logging.disable_progress_bar()

    stock, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)
    wrapped = pipeline("pointer-generator", model=MODEL)(sentences, prefix=PREFIX)
    for sentence, ours in zip(sentences, wrapped, strict=True):
        batch = tokenizer(PREFIX + sentence, truncation=True, return_tensors="pt")
        theirs = tokenizer.decode(stock.generate(**batch, max_new_tokens=256)[0], skip_special_tokens=True)
        print(f"source   {sentence}\nstock    {theirs}\npgn_hf   {ours['generated_text']}\n")


if __name__ == "__main__":
    main()
