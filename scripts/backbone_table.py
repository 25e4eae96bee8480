"""Prints the table of docs/backbones.md."""

from transformers import AutoConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from pgn_hf.engine.families import FAMILIES
from pgn_hf.modeling.architecture import TappedArchitecture
from pgn_hf.modeling.backbones import ARCHITECTURES, architecture_of

# These two tell of the published checkpoints, which a model's type doesn't.
OOVS = dict.fromkeys(["bart", "blenderbot", "led", "mvp", "t5gemma", "t5gemma2"], "no")
OOVS |= {"t5": "yes, except ByT5", "encoder-decoder": "by its tokenizer", "umt5": "by its tokenizer"}
TRIED = {
    "bart": "bart-base, bart-large-cnn",
    "lstm-seq2seq": "[ours](lstm.md)",
    "t5": "t5-small, flan-t5-small, flan-t5-base",
}


def table() -> str:
    lines = ["| type | read | OOVs | fast stack | real weights tried |", "| --- | --- | --- | --- | --- |"]
    for name in sorted({*MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES, *ARCHITECTURES}):
        try:
            architecture = ARCHITECTURES.get(name) or architecture_of(AutoConfig.for_model(name))
        except ValueError:
            continue
        way = "directly" if isinstance(architecture, TappedArchitecture) else "from its outputs"
        cells = f"`{name}`", way, OOVS.get(name, "yes"), "yes" if name in FAMILIES else "no", TRIED.get(name, "no")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
