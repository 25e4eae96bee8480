"""The backbone in CTranslate2, which has no copy head."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any

import ctranslate2  # Imported after torch, it runs a third slower.
from converting import converted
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


def chat(
    name: str, precision: str, prefix: str, max_new_tokens: int, batch_size: int, folder: str, shared_until: str | None
) -> Callable[[list[str]], Any]:
    """Its static prompt, whose keys it keeps, is the instruction, and the texts too as far as `shared_until`."""

    def arguments(model: str, output: str) -> list[str]:
        converter = ["-m", "ctranslate2.converters.transformers"]
        return [*converter, "--model", model, "--quantization", precision, "--output_dir", output]

    path, threads = converted(name, folder, f"ctranslate2-{precision}", arguments), int(os.environ["OMP_NUM_THREADS"])
    generator = ctranslate2.Generator(
        path, compute_type="int8_float32" if precision == "int8" else precision, intra_threads=threads
    )
    tokenizer = AutoTokenizer.from_pretrained(name)

    def tokens(text: str) -> list[str]:
        ids = tokenizer.apply_chat_template([{"role": "user", "content": prefix + text}], add_generation_prompt=True)
        return tokenizer.convert_ids_to_tokens(ids["input_ids"])

    def write(texts: list[str]) -> list[str]:
        rows, shared = list(map(tokens, texts)), texts[0].partition(shared_until)[0] if shared_until else ""
        places = zip(tokens(shared + "A"), tokens(shared + "B"), *rows, strict=False)
        static = [place[0] for place in takewhile(lambda place: len(set(place)) == 1, places)]
        results = generator.generate_batch(
            [row[len(static) :] for row in rows],
            static_prompt=static,
            include_prompt_in_result=False,  # Or it reads the whole prompt a token at a time.
            max_batch_size=batch_size,
            max_length=max_new_tokens,
        )
        return [tokenizer.decode(result.sequences_ids[0], skip_special_tokens=True).strip() for result in results]

    return lambda texts: lambda: write(texts)


def convert(name: str, folder: str) -> None:
    from stock import load_stock

    for part in load_stock(name):
        part.save_pretrained(folder)
    ctranslate2.converters.TransformersConverter(folder).convert(str(Path(folder, "converted")))


if __name__ == "__main__":
    convert(*sys.argv[1:])
