"""Measure whether trained models copy names that they have never seen, and what that costs. Prints a table.

    python scripts/measure_swapped_names.py VALIDATION_FILE MODEL [MODEL ...]

Each model first writes the rows as they are, for ROUGE-L and its difference from the first model's. Where an output
has a name, a capitalised word after its first that the model read in the source, the last such name is swapped in the
source for a rare one of each kind. The table has the share of those rows whose new output has the new name whole, and
in brackets the same with restore=False, where that differs. With t5-small, 1,000 rows take a CPU core 3 minutes.
"""

import argparse
import json
from itertools import cycle
from pathlib import Path
from typing import Any

import regex
from transformers.utils import logging

from pgn_hf.data.reader import read_rows
from pgn_hf.loading.models import load
from pgn_hf.tasks.generation import PointerGeneratorPipeline
from pgn_hf.training import metrics

NAMES = {
    "plain": "Ouagadougou Tlaxiaco Kirkcudbright Vrindavan Mpumalanga Oulunsalo Zacatelco Pyrzyce Ngorongoro Qaqortoq "
    "Machynlleth Tsiroanomandidy Ijsselstein Kszczot Bhadrachalam Uppvidinge Gweedore Etxebarria Nkhotakota Yevpatoria",
    "accented": "Łódź Křivoklát Þórshöfn Çanakkale Győr Šiauliai Tromsø Białystok Kırşehir Jēkabpils Đakovo Mýrdalur "
    "Świnoujście Hyōgo Åmål Třebíč Ærøskøbing Nyíregyháza Muğla Kėdainiai",
    "Chinese": "京都 乌鲁木齐 张家界 哈尔滨 景德镇 攀枝花 欧阳修 厦门 诸葛亮 鄂尔多斯 "
    "敦煌 连云港 司马迁 苏州 齐齐哈尔 李清照 秦皇岛 绍兴 驻马店 西双版纳",
}
_WORD = regex.compile(r"\w+")


def name_in(output: str, read: str) -> str | None:
    names = [word for word in _WORD.findall(output)[1:] if len(word) > 2 and word.istitle() and word.isalpha()]
    return next((name for name in reversed(names) if name in _WORD.findall(read)), None)


def with_name(source: str, old: str, new: str) -> str:
    return _WORD.sub(lambda word: new if word[0] == old else word[0], source)


def measure(model: str, sources: list[str], num_beams: int, bf16: bool = False) -> dict[str, Any]:
    """The outputs for `sources`, and for each kind of name a list of [name, output, unrestored output]."""
    loaded, tokenizer = load(model)
    pipe = PointerGeneratorPipeline(loaded.bfloat16() if bf16 else loaded, tokenizer)
    settings = pipe.settings()

    def write(texts: list[str], **options: Any) -> list[dict[str, Any]]:
        return list(pipe.stream(texts, num_beams=num_beams, notes=True, **options))

    def read(source: str) -> str:
        (output,) = pipe.generator.read([settings.prompt(source)], settings)
        return source[slice(*output.read)]

    outputs = [result["generated_text"] for result in write(sources)]
    named = [(source, name_in(output, read(source))) for source, output in zip(sources, outputs, strict=True)]
    named = [(source, name) for source, name in named if name]
    measured: dict[str, Any] = {"outputs": outputs}
    for kind, names in NAMES.items():
        rows = [(new, with_name(source, old, new)) for (source, old), new in zip(named, cycle(names.split()))]
        rows = [(new, text) for new, text in rows if new in read(text)]  # A longer name may pass the length limit.
        results = write([text for _, text in rows])
        texts = [result["generated_text"] for result in results]
        repaired = [at for at, result in enumerate(results) if any(n["kind"] == "repaired" for n in result["notes"])]
        unrestored = dict(enumerate(texts))
        for at, result in zip(repaired, write([rows[at][1] for at in repaired], restore=False), strict=True):
            unrestored[at] = result["generated_text"]
        measured[kind] = [[new, texts[at], unrestored[at]] for at, (new, _) in enumerate(rows)]
    return measured


def cell(rows: list[list[str]]) -> str:
    if not rows:
        return "no rows"
    whole, unrestored = (f"{100 * sum(r[0] in _WORD.findall(r[at]) for r in rows) / len(rows):.1f}" for at in (1, 2))
    return f"{whole}{'' if unrestored == whole else f' ({unrestored})'} of {len(rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("models", nargs="+", metavar="model")
    parser.add_argument("--rows", type=int, help="use only the first N", metavar="N")
    parser.add_argument("--num-beams", type=int, default=1)
    parser.add_argument("--bf16", action="store_true", help="decode in bfloat16, which some processors do faster")
    parser.add_argument("--outputs", type=Path, help="write all outputs to this new JSON file", metavar="FILE")
    arguments = parser.parse_args()
    logging.disable_progress_bar()
    try:
        if arguments.outputs and arguments.outputs.exists():
            raise ValueError(f"{arguments.outputs} exists. Choose another name for --outputs.")
        pairs = read_rows(arguments.file, need_target=True).pairs()[: arguments.rows]
        measured = {
            model: measure(model, pairs["source"], arguments.num_beams, arguments.bf16) for model in arguments.models
        }
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if arguments.outputs:
        arguments.outputs.write_text(json.dumps(measured, ensure_ascii=False), encoding="utf-8")
    print(table(measured, pairs["target"]))


def table(measured: dict[str, dict[str, Any]], targets: list[str]) -> str:
    header = ["model", *NAMES, "ROUGE-L", "difference, 95% interval"]
    lines = [header, ["---"] * len(header)]
    counted = [metrics.statistics(each["outputs"], targets) for each in measured.values()]
    for (model, each), counts in zip(measured.items(), counted, strict=True):
        gap = "" if counts is counted[0] else "{:+.1f} to {:+.1f}".format(*counts.intervals(minus=counted[0])["rougeL"])
        lines.append([model, *(cell(each[kind]) for kind in NAMES), f"{counts.scores()['rougeL']:.1f}", gap])
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


if __name__ == "__main__":
    main()
