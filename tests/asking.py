"""A tiny model's attention is random, so tests of offsets and lines say what it writes and what that rests on."""

import torch

from pgn_hf.tasks import answering


def forcing(tokenizer, text):
    """Options that make a model of either kind write this text, as far as the guards let it."""
    ids = [*tokenizer(text, add_special_tokens=False)["input_ids"], tokenizer.eos_token_id]

    def force(written, scores):
        wanted = torch.tensor(ids[min(written.shape[1], len(ids)) - 1])
        return (scores.log_softmax(-1) - 30).index_fill(1, wanted, 0)

    return {"logits_processor": [force], "max_new_tokens": len(ids) + 1}


def cite_equal_sentences(monkeypatch):
    """From now on, a sentence rests on just those with the same words."""

    def citations(alignment, sentences, places):
        read = [alignment.source[slice(*place)].split() for place in places]
        written = [alignment.output[slice(*sentence)].split() for sentence in sentences]
        return [{at: 0.5 for at, words in enumerate(read) if words == own} for own in written]

    monkeypatch.setattr(answering, "citations", citations)
