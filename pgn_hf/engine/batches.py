"""Which sources share a batch. A budget of tokens makes batches of short texts large, and those of long ones small."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size

from ..modeling.generation_settings import GenerationSettings
from . import turns

CPU_TOKENS = 24576
"""Of the sources, and of the outputs that their beams are expected to write. The cache grows with both."""
CPU_STATES = 3 * 2**26
"""A large model gets fewer tokens, so that its decoder's layers hold no more numbers than this: 1.5 GiB of cache."""
CPU_ROWS = 256
"""Each row has a score for every token of the vocabulary."""
ACCELERATOR_FACTOR = 4

Result = TypeVar("Result")


def expected_length(source_length: int, settings: GenerationSettings) -> int:
    """Of an output: a little more than its source, as far as the settings let it be."""
    shortest = settings["min_new_tokens"] or settings["min_length"] or 0
    length = max(source_length + source_length // 4 + 4, shortest)
    return min(length, settings.longest_output or length)


def in_batches(
    run: Callable[[list[int]], Result],
    lengths: Sequence[int],
    settings: GenerationSettings,
    device: torch.device,
    most: int | None = None,
    states_a_token: int = 1,
    positions: int | None = None,
) -> Iterator[tuple[list[int], Result]]:
    """Call `run` on batches of places in `lengths`, longest first. When memory runs out, the budget is halved.

    `positions` is the context that a source and its output share. A search ends where its longest row fills that.
    """
    beams = max(settings["num_beams"] or 1, settings["num_return_sequences"] or 1)
    share: float = turns.batch_share() if device.type == "cpu" else ACCELERATOR_FACTOR
    budget = min(CPU_TOKENS, CPU_STATES / states_a_token)
    waiting = sorted(range(len(lengths)), key=lambda place: -lengths[place])
    while waiting:
        tokens = lengths[waiting[0]] + beams * expected_length(lengths[waiting[0]], settings)
        fitting = min(budget / tokens, CPU_ROWS / beams)
        size = max(1, min(int(share * fitting), most or len(waiting), len(waiting)))
        if size < len(waiting) < 2 * size:  # The last few would be slow by themselves.
            size = (len(waiting) + 1) // 2
        if positions and lengths[waiting[0]] + (settings.longest_output or 0) > positions:
            size = sum(lengths[place] == lengths[waiting[0]] for place in waiting[:size])
        try:
            result = run(waiting[:size])
        except (RuntimeError, MemoryError) as error:
            if size == 1 or not _is_out_of_memory(error):
                raise
        else:
            yield waiting[:size], result
            waiting = waiting[size:]
            continue
        # Out here, the error no longer holds the batch's tensors.
        clear_device_cache(garbage_collection=True)
        share = (size // 2 + 0.5) / fitting


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or should_reduce_batch_size(error)
