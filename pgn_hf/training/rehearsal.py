"""The end of a run, tried on one row before its first step."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..data.pairs import Pairs
from ..data.places import WriteError, writing
from ..modeling.generation_settings import keep_savable
from ..tasks.generation import PointerGeneratorPipeline
from . import output_dir
from .card import CARD_NAME, CardArguments, build_card
from .plot import PLOT_NAME
from .scoring import predict, score

_TOKENS = 2


def rehearse(
    folder: Path, facts: dict[str, Any], pipe: PointerGeneratorPipeline, validation: Pairs, card: CardArguments
) -> None:
    """Save the model, decode, score and fill in the card, and keep none of it."""
    row = validation.first(1)
    with warnings.catch_warnings(action="ignore"):  # They would be about an untrained model's two tokens.
        with _trying("Saving", "Check the model's generation_config.json."), output_dir.staging(folder) as staging:
            with writing(folder, only_room=True):
                pipe.save_pretrained(staging)
            names = [path.name for path in staging.iterdir()]
        for name in (*names, CARD_NAME, PLOT_NAME, output_dir.FACTS_NAME):
            if (folder / name).is_dir():
                raise IsADirectoryError(f"{folder / name} is a folder, where this run must write a file. Move it.")
        with _trying("Decoding", "Correct the model's settings with `generation_config`."), _briefly(pipe):
            scores = score(predict(pipe, row, quiet=True, tuned=False), row, pipe.tokenizer, resamples=1)
            build_card(folder.name, facts | {"scores": scores}, pipe, row, card)


@contextmanager
def _trying(step: str, fix: str) -> Iterator[None]:
    try:
        yield
    except WriteError:
        raise
    except Exception as error:  # A bad setting can surface as anything, deep in `generate`.
        reason = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise ValueError(f"{step} would fail after the training, so none was started. {fix} ({reason})") from error


@contextmanager
def _briefly(pipe: PointerGeneratorPipeline) -> Iterator[None]:
    kept = pipe.model.generation_config
    short = copy.deepcopy(kept)
    short.max_new_tokens, short.max_length, short.min_new_tokens, short.min_length = _TOKENS, None, None, None
    pipe.model.generation_config = keep_savable(short)
    try:
        yield
    finally:
        pipe.model.generation_config = kept
