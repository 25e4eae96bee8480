"""Draw which part of each output token's probability was generated and which was copied, by running a model.

    python scripts/lstm_picture.py MODEL TEXT PICTURE.png

docs/method.md trains the model for its own picture in a few seconds.
Chinese needs a font that has it: --font NotoSansCJK-Regular.ttc.
"""

import argparse
from pathlib import Path

import torch
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from transformers import AutoModel, AutoTokenizer

import pgn_hf  # noqa: F401 (registers the Auto classes)

GENERATED, COPIED = "#2a78c2", "#e8852c"
CANDIDATES = 5


def stacked(axes: Axes, names: list[str], generated: torch.Tensor, copied: torch.Tensor, title: str) -> None:
    axes.bar(range(len(names)), generated.numpy(), color=GENERATED, label="generated: p_gen × P_vocab")
    axes.bar(
        range(len(names)), copied.numpy(), bottom=generated.numpy(), color=COPIED, label="copied: (1 − p_gen) × pointer"
    )
    label(axes, names, title)


def label(axes: Axes, names: list[str], title: str) -> None:
    axes.set_xticks(range(len(names)), names, parse_math=False)
    axes.set_title(title, loc="left", fontsize=10, parse_math=False)
    axes.set_ylim(0, 1.05)
    axes.spines[["top", "right"]].set_visible(False)


@torch.no_grad()
def draw(name: str, text: str) -> Figure:
    model, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    batch = tokenizer([text], return_tensors="pt")
    source, ids = batch["input_ids"][0], model.generate(**batch)
    written = ids[0, 1:]
    output = model(**batch, decoder_input_ids=ids[:, :-1])
    p_gen, pointer, final = output.p_gen[0], output.pointer[0], output.logits[0].exp()
    copied = torch.zeros_like(final).index_add(1, source, (1 - p_gen) * pointer)
    generated = (final - copied).clamp(min=0)
    p_vocab = generated / p_gen

    def names(tokens: torch.Tensor) -> list[str]:
        return [
            tokenizer.decode([token], source_oovs=batch["source_oovs"])
            + (f"\n(slot {token - tokenizer.first_oov_id})" if token >= tokenizer.first_oov_id else "")
            for token in tokens.tolist()
        ]

    # The first step that writes an OOV, or else the first of all.
    step = int((written >= tokenizer.first_oov_id).int().argmax())
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    panels = figure.subplot_mosaic([["steps"] * 2, ["pointer"] * 2, ["vocab", "final"]])
    chosen = torch.arange(len(written)), written
    stacked(panels["steps"], names(written), generated[chosen], copied[chosen], "The probability of each token written")
    panels["pointer"].bar(range(len(source)), pointer[step].numpy(), color=COPIED)
    label(panels["pointer"], names(source), f"Step {step + 1}: the pointer over the source")
    top = p_vocab[step].topk(CANDIDATES)
    panels["vocab"].bar(range(CANDIDATES), top.values.numpy(), color=GENERATED)
    label(panels["vocab"], names(top.indices), f"Step {step + 1}: P_vocab")
    best = final[step].topk(CANDIDATES).indices
    title = f"Step {step + 1}: the final distribution, p_gen = {p_gen[step].item():.3f}"
    stacked(panels["final"], names(best), generated[step, best], copied[step, best], title)
    figure.legend(*panels["steps"].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("text")
    parser.add_argument("picture", type=Path)
    parser.add_argument("--font", metavar="FILE")
    arguments = parser.parse_args()
    if arguments.picture.exists():
        parser.error(f"{arguments.picture} exists. Remove it, or name another file.")
    if arguments.font:
        font_manager.fontManager.addfont(arguments.font)
        rcParams["font.family"] = font_manager.FontProperties(fname=arguments.font).get_name()
    draw(arguments.model, arguments.text).savefig(arguments.picture, dpi=110)
