"""Measure what wrapping does to a translation model, on the first sentence of each row of any file.

Prints one JSON object. `unrestored` is the wrapped model with restore=False.
  kept      of the words that hold an unknown character, the share that comes out whole
  lost      the words that don't
  surplus   of the sentences with such a word, the share with a false copy: an OOV written more often than read
  unchanged of the sentences with no such word, the share whose unrestored output equals the stock model's
  restored  what restoring changes in those
About 6 minutes with the defaults, on one CPU core.
"""

import argparse
import json
from collections import Counter

import regex
from transformers.utils import logging

from pgn_hf.cli.data_flags import add_column_flags, add_encoding_flag, reader_options
from pgn_hf.data.reader import read_rows
from pgn_hf.loading.models import load
from pgn_hf.tasks.generation import PointerGeneratorPipeline

_SENTENCE_END = regex.compile(r"(?<=[\p{Ll}\d)]{2}[.!?])\s+(?=\p{Lu})")
_EDGE_PUNCTUATION = "()[],.;:!?\"'“”‘’"


def percent(hits: list[bool]) -> float | None:
    return round(100 * sum(hits) / len(hits), 1) if hits else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prefix", default="translate English to German: ")
    parser.add_argument("--sentences", type=int, default=200, help="of each kind, from the top of the file")
    parser.add_argument("--num-beams", type=int, default=1)
    add_column_flags(parser, target=False)
    add_encoding_flag(parser)
    arguments = parser.parse_args()
    logging.disable_progress_bar()
    try:
        texts = read_rows(arguments.file, **reader_options(arguments)).pairs()["source"]
        ours, stock = (PointerGeneratorPipeline(*load(arguments.model, no_copy=bare)) for bare in (False, True))
    except (OSError, ValueError) as error:
        parser.error(str(error))

    def translate(pipeline: PointerGeneratorPipeline, sentences: list[str], restore: bool = False) -> list[str]:
        results = pipeline(
            sentences, prefix=arguments.prefix, num_beams=arguments.num_beams, batch_size=16, restore=restore
        )
        return [result["generated_text"] for result in results]

    find_oovs = ours.tokenizer.find_oovs
    sentences = [_SENTENCE_END.split(text, maxsplit=1)[0] for text in texts if text]
    unusual = [sentence for sentence in sentences if find_oovs(sentence)][: arguments.sentences]
    plain = [sentence for sentence in sentences if not find_oovs(sentence)][: arguments.sentences]
    words = [[word.strip(_EDGE_PUNCTUATION) for word in sentence.split() if find_oovs(word)] for sentence in unusual]
    outputs = {
        "pgn_hf": translate(ours, unusual, restore=True),
        "unrestored": translate(ours, unusual),
        "stock": translate(stock, unusual),
    }

    def has_surplus(source: str, output: str) -> bool:
        unknown = {character for oov in find_oovs(source) for character in oov}
        return not unknown.isdisjoint(Counter(output) - Counter(source))

    unrestored = translate(ours, plain)
    report = {
        "sentences_with_oovs": len(unusual),
        "words_with_oovs": sum(map(len, words)),
        "kept": {
            name: percent([word in output for row, output in zip(words, written, strict=True) for word in row])
            for name, written in outputs.items()
        },
        "lost": [
            word for row, output in zip(words, outputs["pgn_hf"], strict=True) for word in row if word not in output
        ],
        "surplus": {name: percent(list(map(has_surplus, unusual, outputs[name]))) for name in ("pgn_hf", "unrestored")},
        "sentences_without": len(plain),
        "unchanged": percent(list(map(str.__eq__, unrestored, translate(stock, plain)))),
        "restored": [
            pair for pair in zip(unrestored, translate(ours, plain, restore=True), strict=True) if pair[0] != pair[1]
        ],
    }
    print(json.dumps(report, ensure_ascii=False))


if __name__ == "__main__":
    main()
