"""A model's scores on pairs: the end of `train`, and all of `evaluate`."""

from typing import Any

from tqdm.auto import tqdm
from transformers import PreTrainedTokenizerBase

from ..data.pairs import Pairs
from ..tasks.generation import PointerGeneratorPipeline
from . import metrics


def predict(pipe: PointerGeneratorPipeline, pairs: Pairs, *, quiet: bool = False, **options: Any) -> list[str]:
    """One output for each row, however many the checkpoint asks for: of beams, the best."""
    options = {"num_return_sequences": 1} | options
    with tqdm(desc="Generating", total=len(pairs.rows), unit="text", leave=False, delay=1, disable=quiet) as progress:
        outputs = pipe.stream(pairs.rows[:]["source"], on_batch=progress.update, **options)
        return [output["generated_text"] for output in outputs]


def score(
    predictions: list[str], pairs: Pairs, tokenizer: PreTrainedTokenizerBase | None, **options: Any
) -> dict[str, Any]:
    """`metrics.report`, and how many OOVs the targets have. Only a tokenizer can say what is an OOV."""
    columns = pairs.rows[:]
    if tokenizer is None:
        return metrics.report(predictions, columns["target"], columns["source"], **options)
    oovs = [tokenizer.find_oovs(target) for target in columns["target"]]
    report = metrics.report(predictions, columns["target"], columns["source"], oovs, **options)
    return {"rows": report["rows"], "target_oovs": sum(map(len, oovs))} | report
