"""Store a tiny checkpoint of each kind, with its outputs, for a new format version.

    PYTHONPATH=tests python tests/stored/store.py

The copies of the code are left out: with pgn_hf imported, they are never run.
"""

import json
import tempfile
from pathlib import Path

import tiny
import torch
from transformers import AutoModel, pipeline

import pgn_hf
from pgn_hf.loading.models import without_copy_head
from pgn_hf.modeling.format_version import FORMAT_VERSION

EXPECTED = "expected.json"
TEXTS = {
    "sources": ["the cat met 李 in Łódź and 李 sat", "北京是大城市, 2-0 {name}"],
    "targets": ["李 sat in Łódź", "北京 2-0"],
}
SETS = {"vectors": [[[0.0, 0.1], [0.9, 0.3], [0.4, 0.8], [0.5, 0.4], [0.2, 0.7]]], "labels": [[1, 2, 3, 1, 0]]}


@torch.no_grad()
def outputs(folder, inputs):
    """What a user's program gets from the checkpoint, through the public interface alone."""
    if "vectors" in inputs:
        model, vectors = AutoModel.from_pretrained(folder), torch.tensor(inputs["vectors"])
        loss = model(vectors, labels=torch.tensor(inputs["labels"])).loss
        return {"generated": model.generate(vectors).tolist(), "losses": [loss.item()]}
    pipe = pipeline("pointer-generator", model=str(folder), device="cpu")
    rows = [
        pipe.tokenizer([source], text_target=[target], return_tensors="pt")
        for source, target in zip(inputs["sources"], inputs["targets"], strict=True)
    ]
    return {
        "generated": [result["generated_text"] for result in pipe(inputs["sources"])],
        "ids": [[row[key][0].tolist() for key in ("input_ids", "labels")] for row in rows],
        "source_oovs": [row["source_oovs"][0] for row in rows],
        "losses": [pipe.model(input_ids=row["input_ids"], labels=row["labels"]).loss.item() for row in rows],
    }


def lstm(segment, **settings):
    tokenizer = pgn_hf.build_word_tokenizer(["the cat met a dog in 北京", "大城市"], segment=segment)
    return tiny.lstm(tokenizer, **settings)


def pointer_network(**settings):
    return [pgn_hf.PointerNetworkModel(pgn_hf.PointerNetworkConfig(hidden_size=8, **settings))]


def kinds(scratch):
    marian = tiny.marian_tokenizer(scratch)
    return {
        "t5": tiny.wrapped("t5", trained=False, prefix="copy: ", coverage_weight=0.5),
        "bart": tiny.wrapped("bart", trained=False, split_oovs=True),
        "marian": pgn_hf.add_copy_head(tiny.backbone("marian", len(marian)), marian),
        "t5-no-copy": (without_copy_head(tiny.backbone(), plain := tiny.unigram_tokenizer(), prefix="a ")[0], plain),
        "lstm": pgn_hf.add_copy_head(*lstm("char", coverage=True, match_length=3), coverage_weight=1.0),
        "lstm-jieba": pgn_hf.add_copy_head(*lstm("jieba", attention="general", tie_word_embeddings=True)),
        "lstm-no-copy": (without_copy_head(*(bare := lstm("space", attention="dot")))[0], bare[1]),
        "pointer-network": pointer_network(),
        "pointer-network-directions": pointer_network(pointer="directions", constraint="ring", normalize=True),
    }


def main():
    version = Path(__file__).with_name(f"v{FORMAT_VERSION}")
    version.mkdir()  # A version that exists must never change.
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for name, (model, *tokenizer) in kinds(Path(scratch)).items():
            # No weight stays at its starting value, so one that is lost on loading shows.
            for weight_name, weight in model.named_parameters():
                weight += torch.randn_like(weight) * (0.003 if "copy_head" in weight_name else 0.2)
            if hasattr(model, "copy_head"):
                model.copy_head.gate_bias.fill_(0.1)
            if tokenizer:
                model.generation_config.update(num_beams=2, max_new_tokens=8, no_repeat_ngram_size=1)
            for part in model, *tokenizer:
                part.save_pretrained(version / name)
            for code in (version / name).glob("*.py"):
                code.unlink()
            inputs = TEXTS if tokenizer else SETS
            expected = {"inputs": inputs, "outputs": outputs(version / name, inputs)}
            (version / name / EXPECTED).write_text(json.dumps(expected, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
