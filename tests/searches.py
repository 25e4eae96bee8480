"""The engine's search beside stock `generate`, its reference."""

import torch

from pgn_hf.engine.engine import Engine, stock_search
from pgn_hf.modeling.generation_settings import settings_of


def searched(model, rows, engine=None, constraints=None, int8=False, **options):
    inputs = rows["input_ids"], rows["attention_mask"]
    return (engine or Engine()).search(model, *inputs, settings_of(model, options), constraints, int8).sequences


def assert_as_stock(model, rows, engine=None, constraints=None, **options):
    # Asking for a dict keeps `generate` in its stock loops.
    settings = settings_of(model, options | {"return_dict_in_generate": True})
    torch.manual_seed(0)
    expected = stock_search(model, rows["input_ids"], rows["attention_mask"], settings, constraints).sequences
    torch.manual_seed(0)
    found = searched(model, rows, engine, constraints, **options)
    assert found == [padded[: len(ids)] for ids, padded in zip(found, expected, strict=True)]
    for ids, padded in zip(found, expected, strict=True):
        assert set(padded[len(ids) :]) <= {settings["pad_token_id"], *settings.end_ids}
        assert len(ids) == len(padded) or ids[-1] in settings.end_ids
    return found
