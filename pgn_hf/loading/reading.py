"""From prompts to what a model reads."""

from collections.abc import Sequence

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..output import Output
from ..text.prompt import Prompt


def read_prompts(tokenizer: PointerGeneratorTokenizer, prompts: Sequence[Prompt], limit: int) -> list[Output]:
    """For each, an output with nothing written yet, whose prompt has at most `limit` tokens."""
    if not prompts:
        return []
    read = tokenizer(
        [prompt.text for prompt in prompts],
        truncation=True,
        max_length=limit,
        return_offsets_mapping=True,
        return_truncated=True,
        verbose=False,
    )
    outputs = []
    for row, prompt in enumerate(prompts):
        # Some tokenizers make nothing of an empty text, and a model can't read nothing.
        ids, spans = read["input_ids"][row] or [tokenizer.unk_token_id], read["offset_mapping"][row] or [(0, 0)]
        oov_map, is_cut = read["source_oovs"][row], read["source_truncated"][row]
        outputs.append(Output(prompt, source_ids=ids, offsets=prompt.offsets(spans), oov_map=oov_map, is_cut=is_cut))
    return outputs
