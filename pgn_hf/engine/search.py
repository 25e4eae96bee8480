"""Greedy and beam search, with stock `generate`'s results. Each reads from the device once a step."""

from functools import partial

import torch
from torch import Tensor
from transformers import GenerationConfig

from ..modeling.beams import Beams
from ..modeling.drafting import Drafter
from .best import best
from .rows import Rows


def greedy(rows: Rows, ends: list[int], max_length: int, drafters: list[Drafter] | None) -> list[list[int]]:
    """Each source's ids. A row that is alone, from the start or as the last of its batch, drafts."""
    written = rows.ids.tolist()
    pointer: list[float] | None = None
    while rows.sources:
        drafter = drafters[rows.sources[0]] if drafters and len(rows.sources) == 1 else None
        draft = []
        if drafter:
            so_far = written[rows.sources[0]]
            draft = drafter(so_far, pointer, first=len(so_far) == 1)[: drafter.room(len(so_far), max_length)]
        logits = rows.read(draft)

        for step, guess in enumerate([*draft, None]):
            _, tokens = best(rows.process(logits[:, step], step), 1)
            if drafter and rows.pointers is not None:
                ((token, *pointer),) = torch.cat([tokens.float(), rows.pointers[:, step].to(tokens.device)], 1).tolist()
                chosen = [int(token)]
            else:
                chosen = tokens[:, 0].tolist()
            choices = []
            for row, (source, token) in enumerate(zip(rows.sources, chosen, strict=True)):
                written[source].append(token)
                choices.append([] if token in ends or len(written[source]) >= max_length else [(row, token)])
            rows.advance(choices)
            if not rows.sources or chosen[0] != guess:
                break
        if drafter:
            drafter.misses = 0 if step else drafter.misses + 1
            rows.steps.forget(len(draft) - step)
        del logits
    return written


def beam_search(rows: Rows, ends: list[int], config: GenerationConfig) -> list[list[int]]:
    """Each source's best `num_return_sequences`, in a run."""
    beams, written = rows.beams, rows.ids.tolist()
    searches = [Beams(config, len(ends), 1, [*start, *ends[:1]]) for start in written[::beams]]
    while rows.sources:
        live = [searches[source] for source in rows.sources]
        scores = rows.read()[:, 0]
        if rows.state is None:  # A copy head's are log-probabilities already.
            scores = scores.log_softmax(-1)
        scores, tokens = best(rows.process(scores), live[0].candidates)
        totals = scores.new_tensor([search.totals for search in live])
        sums, places = (scores + totals.view(-1, 1)).view(len(live), -1).topk(live[0].candidates)
        found = _read(sums, places // scores.shape[1], tokens.view(len(live), -1).gather(1, places))

        length, choices, extended = rows.ids.shape[1], [], {}
        for place, (search, (of_sums, of_beams, of_tokens)) in enumerate(zip(live, found, strict=True)):
            pairs = [(place * beams + beam, token) for beam, token in zip(of_beams, of_tokens, strict=True)]
            stops = [token in ends or length + 1 >= config.max_length for token in of_tokens]
            ids = partial(_extended, written, pairs)
            ranks = search.advance(of_sums, stops, length, ids)
            choices.append([pairs[rank] for rank in ranks] if search.is_open else [])
            extended[rows.sources[place]] = [ids(rank) for rank in ranks]
        rows.advance(choices)
        written = [ids for source in rows.sources for ids in extended[source]]
    return [ids for search in searches for ids in search.results()]


def _extended(written: list[list[int]], pairs: list[tuple[int, int]], rank: int) -> list[int]:
    row, token = pairs[rank]
    return [*written[row], token]


def _read(sums: Tensor, beams: Tensor, tokens: Tensor) -> list[tuple[list[float], list[int], list[int]]]:
    """One copy from the device, with the bits of the floats among the integers."""
    read = torch.stack([sums.view(torch.int32), beams.int(), tokens.int()]).cpu().numpy()
    return list(zip(read[0].view("float32").tolist(), read[1].tolist(), read[2].tolist(), strict=True))
