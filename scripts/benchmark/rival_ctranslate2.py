"""The backbone in CTranslate2, which has no copy head."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctranslate2  # Imported after torch, it runs a third slower.
from transformers import AutoTokenizer


def translate(
    name: str,
    prefix: str,
    batch_size: int,
    max_new_tokens: int,
    num_beams: int = 1,
    min_new_tokens: int = 0,
    int8: bool = False,
    **options: Any,
) -> Callable[[list[str]], Any]:
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, so that converting is not in this one's peak memory.
        subprocess.run([sys.executable, __file__, name, folder], check=True)
        threads, kind = int(os.environ["OMP_NUM_THREADS"]), "int8" if int8 else "float32"
        translator = ctranslate2.Translator(f"{folder}/converted", compute_type=kind, intra_threads=threads)
        tokenizer = AutoTokenizer.from_pretrained(folder)

    def write(texts: list[str]) -> list[str]:
        rows = tokenizer([prefix + text for text in texts], truncation=True).input_ids
        results = translator.translate_batch(
            [tokenizer.convert_ids_to_tokens(row) for row in rows],
            max_batch_size=batch_size,  # It sorts them by length.
            beam_size=num_beams,
            max_decoding_length=max_new_tokens,
            min_decoding_length=min_new_tokens,
            **options,
        )
        ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return [text.strip() for text in tokenizer.decode(ids, skip_special_tokens=True)]

    return lambda texts: lambda: write(texts)


def convert(name: str, folder: str) -> None:
    from stock import load_stock

    for part in load_stock(name):
        part.save_pretrained(folder)
    ctranslate2.converters.TransformersConverter(folder).convert(str(Path(folder, "converted")))


if __name__ == "__main__":
    convert(*sys.argv[1:])
