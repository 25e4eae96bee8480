"""Store a tiny chat checkpoint with a trained head, and its outputs, for a new format version.

    PYTHONPATH=tests python tests/stored/store_chat.py

The copy of the code is left out: with pgn_hf imported, it is never run.
"""

import json
from pathlib import Path

import tiny_chat
import torch
from stored.store import EXPECTED
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline

from pgn_hf.modeling.format_version import FORMAT_VERSION

TEXTS = tiny_chat.TEXTS


@torch.no_grad()
def chat_outputs(folder, texts):
    """What a user's program gets from the checkpoint, through the public interface alone."""
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    rows = [tokenizer(text, return_tensors="pt")["input_ids"] for text in texts]
    results = pipeline("pointer-generator", model=str(folder), device="cpu")(texts)
    return {
        "generated": [result["generated_text"] for result in results],
        "ids": [model.generate(ids)[0].tolist() for ids in rows],
        "losses": [model(ids, labels=ids).loss.item() for ids in rows],
    }


def main():
    folder = Path(__file__).with_name(f"chat-v{FORMAT_VERSION}")
    folder.mkdir()  # A version that exists must never change.
    torch.manual_seed(0)
    model, tokenizer = tiny_chat.wrapped(trained=False, tie_word_embeddings=True)
    optimizer = torch.optim.Adam(model.copy_head.parameters(), 2e-3)
    batch = tokenizer([f"{text} {text}" for text in TEXTS], padding=True, return_tensors="pt")
    for _ in range(20):
        optimizer.zero_grad()
        model(**batch, labels=batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)).loss.backward()
        optimizer.step()
    model.config.prefix, model.generation_config.max_new_tokens = "copy: ", 8
    for part in model, tokenizer:
        part.save_pretrained(folder)
    for code in folder.glob("*.py"):
        code.unlink()
    expected = {"inputs": TEXTS, "outputs": chat_outputs(folder, TEXTS)}
    (folder / EXPECTED).write_text(json.dumps(expected, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
