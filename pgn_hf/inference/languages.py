"""Tells a multilingual backbone which languages it reads and writes."""

from transformers import PreTrainedModel

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer


def set_languages(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, src_lang: str | None, tgt_lang: str | None
) -> None:
    """Both settings are saved with the tokenizer and the generation config."""
    backbone = tokenizer.backbone_tokenizer
    for name, code in ("src_lang", src_lang), ("tgt_lang", tgt_lang):
        if code is None:
            continue
        if not hasattr(backbone, "src_lang"):
            raise ValueError(f"{type(backbone).__name__} has no language codes. Leave out --src-lang and --tgt-lang.")
        codes = list(getattr(backbone, "lang_code_to_id", None) or map(str, backbone.extra_special_tokens))
        if code not in codes:
            raise ValueError(f"This backbone has no language {code!r}. Its codes are {', '.join(codes)}.")
        setattr(backbone, name, code)
        backbone.init_kwargs[name] = code
    if tgt_lang is not None:
        before, after = tokenizer.frame(target=True)
        if before:
            model.generation_config.forced_bos_token_id = before[0]
        else:
            # The first mBART puts the tag after a target, and starts decoding from it.
            model.generation_config.decoder_start_token_id = after[-1]
