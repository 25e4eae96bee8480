"""A word-level tokenizer whose output is spaced as its input was, with words that look alike wherever they stand.

Most spaces follow from the tokens on each side (`a b`, `a, b`, `a (b)`), and so does their absence (`a-b`, `北京`).
Only an exception costs a token: a space, or `GLUE`. The rules are saved in `tokenizer.json`.
"""

from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from .spacing import UNSPACED

SEGMENTS = ("char", "space", "jieba")
SPECIAL_TOKENS = {"pad_token": "<pad>", "unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
GLUE = "\N{WORD JOINER}"

_LETTER = rf"[\p{{L}}\p{{N}}_&&[^{UNSPACED}]]"
_MARK = r"[\p{M}\x{200c}\x{200d}]"
_OPENER = r"[(\[$£€]"
_CLOSER = r"[,.;:!?)\]%]"
_POSSESSIVE = rf"['’]s(?!{_LETTER}|{_MARK})"
# What a word may hold between letters: U.S, don't, 3.5, 10,908, 2-0. The years of 1864-1958 are words of their own.
_INNER = rf"(?:\.|(?!{_POSSESSIVE})['’]|(?<=\d)(?:[,:]|(?<!\d{{3}})[/–-])(?=\d))(?={_LETTER})"
_WORD = rf"{_LETTER}(?:{_LETTER}|{_MARK}|{_INNER})*"
# A space is implied after a word or closer, before a word or opener.
_SPACED_AFTER = rf"(?:{_WORD}|{_POSSESSIVE}|{_CLOSER})"
_SPACED_BEFORE = rf"(?={_LETTER}|{_OPENER})"
_MISSING_SPACE = (
    rf"(?<={_LETTER}|{_MARK})(?={_OPENER})"
    rf"|(?<={_CLOSER}){_SPACED_BEFORE}(?!(?<=\d[,:])\d|(?<={_LETTER}\.)(?<!['’]s\.)(?!\p{{Lu}}\p{{Ll}}){_LETTER})"
)
_CHARACTER = r".(?:\p{M}|[\x{1f3fb}-\x{1f3ff}]|\x{200d}\p{So})*"


def reserved_tokens(segment: str) -> list[str]:
    """The tokens that come first in every vocabulary."""
    return [*SPECIAL_TOKENS.values(), *([] if segment == "space" else [" ", GLUE])]


def word_backend(words: Iterable[str], segment: str) -> Tokenizer:
    """For "jieba", runs of Chinese are left whole, for `JiebaTokenizer` to cut."""
    if segment not in SEGMENTS:
        raise ValueError(f"segment is {segment!r}. Choose one of: {', '.join(SEGMENTS)}.")
    vocab = {token: index for index, token in enumerate(dict.fromkeys([*reserved_tokens(segment), *words]))}
    backend = Tokenizer(models.WordLevel(vocab, unk_token="<unk>"))
    backend.post_processor = processors.TemplateProcessing(
        single="$A </s>", pair="$A </s> $B </s>", special_tokens=[("</s>", vocab["</s>"])]
    )
    if segment == "space":
        backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        return backend

    backend.normalizer = normalizers.Sequence(
        [
            normalizers.Strip(),
            normalizers.Replace(Regex(r"\s{2,}|[^\S ]"), " "),
            normalizers.Replace(Regex(_MISSING_SPACE), GLUE),
        ]
    )
    chinese = r"\p{Han}+|" if segment == "jieba" else ""
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            # A token takes the implied space after it along, and then drops it.
            pre_tokenizers.Split(
                Regex(rf"{_SPACED_AFTER}(?: {_SPACED_BEFORE})?|[ {GLUE}]|{chinese}{_CHARACTER}"), "isolated"
            ),
            pre_tokenizers.Split(Regex(r"(?<=.) \z"), "removed"),
        ]
    )
    backend.decoder = decoders.Sequence(
        [
            # No token holds a tab or a line break, so they can mark the sides that would take a space.
            decoders.Replace(Regex(rf"(?:{_LETTER}{_MARK}*|{_CLOSER}|<unk>)\K\z"), "\n"),
            decoders.Replace(Regex(rf"\A(?:{_SPACED_BEFORE}|(?=<unk>))"), "\t"),
            decoders.Fuse(),
            decoders.Replace("\n\t", " "),
            decoders.Replace(Regex(rf"[\n\t{GLUE}]"), ""),
            decoders.Replace(Regex(r"\A +| +\z|(?<= ) +"), ""),
        ]
    )
    return backend
