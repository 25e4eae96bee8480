"""From prompts to what a model reads."""

from collections.abc import Sequence

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..output import Output
from ..text.prompt import Prompt
from .chat import ChatTokenizer, encode_prompt


def read_prompts(tokenizer: PointerGeneratorTokenizer, prompts: Sequence[Prompt], limit: int) -> list[Output]:
    """For each, an output with nothing written yet, whose prompt has at most `limit` tokens."""
    if isinstance(tokenizer, ChatTokenizer):
        return [_read_turn(tokenizer, prompt, limit) for prompt in prompts]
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


def prompt_length(tokenizer: PointerGeneratorTokenizer, prompt: Prompt, special: bool = True) -> int:
    """In tokens, with or without those that the tokenizer or its chat template adds."""
    if special and isinstance(tokenizer, ChatTokenizer):
        return len(encode_prompt(tokenizer.backbone_tokenizer, prompt)[0])
    return len(tokenizer(prompt.text, add_special_tokens=special, verbose=False)["input_ids"])


def _read_turn(tokenizer: ChatTokenizer, prompt: Prompt, limit: int) -> Output:
    """What is cut is the end of the source, never the template or the instruction."""
    ids, offsets = encode_prompt(tokenizer.backbone_tokenizer, prompt)
    if (excess := len(ids) - limit) <= 0:
        return Output(prompt, source_ids=ids or [tokenizer.start_id], offsets=offsets or [(0, 0)])
    of_source = [at for at, (start, end) in enumerate(offsets) if start < end]
    if excess >= len(of_source):
        raise ValueError(
            f"The chat template and the instruction take {len(ids) - len(of_source):,} tokens, and `max_source_length` "
            f"is {limit:,}, which leaves none for the text. Raise it, or shorten `prefix`."
        )
    cut = slice(of_source[-excess], of_source[-1] + 1)
    del ids[cut], offsets[cut]
    return Output(prompt, source_ids=ids, offsets=offsets, is_cut=True)
