"""A decoder-only model's prompts: through its chat template, with the user's text staying text."""

import copy
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import regex
from jinja2 import TemplateError
from transformers import BatchEncoding, PreTrainedTokenizerBase

from ..modeling.pieces import ENCODING
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..text.prompt import Prompt
from ..text.words import Span

PLAIN_TEMPLATE = "{% for message in messages %}{{ message.content }}{{ '' if loop.last else '\n\n' }}{% endfor %}"
"""For a model without one, which goes on with the text."""
THINK, END_OF_THINKING = "<think>", "</think>"
THINKING = regex.compile(rf"(?s)\s*{THINK}.*?(?:{END_OF_THINKING}|\Z)")

# Unicode keeps these for a program's internal use.
_CUT = "\ufdd0"
"""The text on each side of it is tokenized apart, so no special token can span it.

The `sanitize_control_tokens` of `apply_chat_template` does that too, but gives no offsets.
"""
_CONTENT = "\ufdd1"


class ChatTokenizer(PointerGeneratorTokenizer):
    """A decoder-only model's tokenizer as the Generator needs it. It has no slots, and is saved as the stock one."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, vocab: int) -> None:
        super().__init__(with_padding(tokenizer), max(vocab, len(tokenizer)), max_oovs=0)
        self.extra_special_tokens = [
            token for token in control_tokens(tokenizer) if token not in (THINK, END_OF_THINKING)
        ]
        # Its unknown token, if any, is often its end token too.
        self.eos_token, self.unk_token = end_of_turn(tokenizer), None
        self.start_id: int = min(
            self.all_special_ids, key=lambda id_: (id_ == self.eos_token_id, id_ != self.bos_token_id)
        )
        """Stands before a reply's ids, as a decoder's start token does. The model never reads it."""

    def __call__(self, *args: Any, **kwargs: Any) -> BatchEncoding:
        kwargs.setdefault("split_special_tokens", True)
        return super().__call__(*args, **kwargs)

    def frame(self, target: bool) -> tuple[list[int], list[int]]:
        return [], [self.eos_token_id] if target else []

    def save_pretrained(self, *args: Any, **kwargs: Any) -> tuple[str, ...]:
        return self.backbone_tokenizer.save_pretrained(*args, **kwargs)


def with_padding(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    """One that has no padding token is copied, and pads with its end token."""
    if tokenizer.eos_token is None:
        raise ValueError("This tokenizer has no eos_token, so nothing would end a reply. Set one before add_copy_head.")
    if tokenizer.pad_token is None:
        tokenizer = copy.deepcopy(tokenizer)
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def encode_prompt(tokenizer: PreTrainedTokenizerBase, prompt: Prompt) -> tuple[list[int], list[Span]]:
    """The prompt as the user's turn, up to where the model goes on: its ids, and their spans in its source."""
    earlier = [{"role": role, "content": content} for role, content in prompt.history]
    text = rendered(tokenizer, [*earlier, {"role": "user", "content": _CONTENT}], opens_reply=True)
    opening, _, closing = text.rpartition(_CONTENT)
    closing += _before_answer(tokenizer, str(tokenizer.chat_template))
    if closing.rstrip().endswith(THINK):  # The template starts a reasoning model off, whatever it is told.
        closing += f"\n{END_OF_THINKING}\n\n"
    if prompt.reply and not tokenizer.chat_template:
        closing += "\n\n"
    ids, spans = encode(
        tokenizer, opening + _as_text(tokenizer, prompt.text) + closing + _as_text(tokenizer, prompt.reply)
    )
    start = len(opening.replace(_CUT, ""))
    return ids, prompt.offsets((first - start, last - start) for first, last in spans)


def rendered(tokenizer: PreTrainedTokenizerBase, messages: Sequence[Mapping[str, str]], opens_reply: bool) -> str:
    """The messages in the model's template, for `encode`."""
    turns = [{**message, "content": _as_text(tokenizer, message["content"])} for message in messages]
    template = None if tokenizer.chat_template else PLAIN_TEMPLATE
    try:
        return tokenizer.apply_chat_template(
            turns, chat_template=template, tokenize=False, add_generation_prompt=opens_reply, enable_thinking=False
        )
    except TemplateError as error:
        roles = ", ".join(message["role"] for message in messages)
        raise ValueError(f"The model's chat template refuses messages with the roles {roles}: {error}") from None


def encode(tokenizer: PreTrainedTokenizerBase, text: str) -> tuple[list[int], list[Span]]:
    """The ids of a `rendered` text, and their spans in it."""
    pieces = text.split(_CUT)
    # SentencePiece puts a space before a text. After a cut, a line break takes that space, and both are dropped.
    texts = [pieces[0], *(f"\n{piece}" for piece in pieces[1:])]
    with ENCODING:
        encoded = tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    # A template has its own start token.
    ids = (
        []
        if tokenizer.chat_template
        else [id_ for id_ in tokenizer("a")["input_ids"][:1] if id_ == tokenizer.bos_token_id]
    )
    spans, start = [(0, 0)] * len(ids), 0
    for number, piece in enumerate(pieces):
        added = len(texts[number]) - len(piece)
        for id_, (first, last) in zip(encoded["input_ids"][number], encoded["offset_mapping"][number], strict=True):
            if not added or last > added:
                ids.append(id_)
                spans.append((start + max(first - added, 0), start + last - added))
        start += len(piece)
    return ids, spans


def control_tokens(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """All special tokens. `all_special_tokens` has only those with a role, which a template's may lack."""
    added = (token.content for token in tokenizer.added_tokens_decoder.values() if token.special)
    return list(dict.fromkeys([*tokenizer.all_special_tokens, *added]))


def end_of_turn(tokenizer: PreTrainedTokenizerBase) -> str | None:
    """The token that the template puts after a reply. It may be another than the tokenizer's end token."""
    messages = [{"role": "user", "content": "a"}, {"role": "assistant", "content": _CONTENT}]
    after = rendered(tokenizer, messages, opens_reply=False).partition(_CONTENT)[2].lstrip()
    return max(
        (token for token in control_tokens(tokenizer) if after.startswith(token)), key=len, default=tokenizer.eos_token
    )


@lru_cache(maxsize=4)
def _before_answer(tokenizer: PreTrainedTokenizerBase, _template: str) -> str:
    """What a finished reply has between the generation prompt and its words: an empty thought, or gpt-oss's channel.

    A model that is given it answers at once.
    """
    question = {"role": "user", "content": "a"}
    asked = rendered(tokenizer, [question], opens_reply=True)
    answered = rendered(tokenizer, [question, {"role": "assistant", "content": _CONTENT}], opens_reply=False)
    between = answered.partition(_CONTENT)[0][len(asked) :]
    return between if answered.startswith(asked) and between.strip() else ""


def _as_text(tokenizer: PreTrainedTokenizerBase, text: str) -> str:
    if regex.search(r"\p{Cs}", text):
        raise ValueError(f"The text {text[:40]!a} holds bytes that are not text. Convert it to UTF-8.")
    text = text.replace(_CUT, "\N{REPLACEMENT CHARACTER}")
    return _markup(tokenizer, str(tokenizer.chat_template), len(tokenizer)).sub(
        lambda token: token[0][0] + _CUT + token[0][1:], text
    )


@lru_cache(maxsize=4)
def _markup(tokenizer: PreTrainedTokenizerBase, template: str, _size: int) -> regex.Pattern[str]:
    """The tokens that structure a conversation. Some, such as `<think>`, are not marked as special."""
    used = (token.content for token in tokenizer.added_tokens_decoder.values() if token.content in template)
    return regex.compile(r"\L<tokens>|(?!)", tokens=[*control_tokens(tokenizer), *filter(str.strip, used)] or [_CUT])
