"""The part of `PointerGeneratorTokenizer` that only stands in for the backbone's tokenizer, on disk too."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from huggingface_hub import HfApi
from transformers import PreTrainedTokenizerBase
from transformers.dynamic_module_utils import custom_object_save
from transformers.models.auto.tokenization_auto import get_tokenizer_config, tokenizer_class_from_name

from .format_version import check_format_version
from .lstm_jieba import JiebaTokenizer
from .pieces import PieceFinder


def _shared(name: str) -> property:
    """An attribute that lives on the backbone's tokenizer, which acts on it and saves it."""
    return property(
        lambda self: getattr(self.backbone_tokenizer, name),
        lambda self, value: setattr(self.backbone_tokenizer, name, value),
    )


class TokenizerWrapper(PreTrainedTokenizerBase):
    settings: tuple[str, ...] = ()
    """The constructor's arguments that `tokenizer_config.json` stores."""

    model_max_length = _shared("model_max_length")
    padding_side = _shared("padding_side")
    truncation_side = _shared("truncation_side")
    clean_up_tokenization_spaces = _shared("clean_up_tokenization_spaces")
    chat_template = _shared("chat_template")
    src_lang = _shared("src_lang")
    tgt_lang = _shared("tgt_lang")
    vocab_size = _shared("vocab_size")
    added_tokens_decoder = _shared("added_tokens_decoder")
    is_fast = False

    def __init__(self, backbone_tokenizer: PreTrainedTokenizerBase) -> None:
        backbone = self.backbone_tokenizer = backbone_tokenizer
        if getattr(backbone, "separate_vocabs", False):
            raise ValueError("This tokenizer has separate source and target vocabularies. Copying needs a shared one.")
        super().__init__(
            name_or_path=backbone.name_or_path,
            model_input_names=["input_ids", "attention_mask"],
            model_max_length=backbone.model_max_length,
            padding_side=backbone.padding_side,
            truncation_side=backbone.truncation_side,
            clean_up_tokenization_spaces=backbone.clean_up_tokenization_spaces,
            chat_template=backbone.chat_template,
            extra_special_tokens=backbone.extra_special_tokens,
            **backbone.special_tokens_map,
        )
        self.finder = PieceFinder(backbone)
        self._length = len(backbone)

    def __len__(self) -> int:
        return self._length

    def get_vocab(self) -> dict[str, int]:
        return self.backbone_tokenizer.get_vocab()

    def tokenize(self, text: str, **kwargs: Any) -> list[str]:
        return self.convert_ids_to_tokens(self.encode(text, **{"add_special_tokens": False} | kwargs))

    def convert_tokens_to_ids(self, tokens: Any) -> Any:
        return self.backbone_tokenizer.convert_tokens_to_ids(tokens)

    def apply_chat_template(self, *args: Any, **kwargs: Any) -> Any:
        """The backbone's own ids, since a template's control tokens are no text to copy."""
        return self.backbone_tokenizer.apply_chat_template(*args, **kwargs)

    def _convert_id_to_token(self, index: int) -> str:
        return self.convert_ids_to_tokens(index)

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        return self.finder.joiner.join(tokens, {})

    def num_special_tokens_to_add(self, pair: bool = False) -> int:
        return self.backbone_tokenizer.num_special_tokens_to_add(pair)

    def _add_tokens(self, new_tokens: list[Any], special_tokens: bool = False) -> int:
        if unknown := sorted({str(token) for token in new_tokens} - self.get_vocab().keys()):
            raise ValueError(
                f"Adding {unknown} would move first_oov_id. Add tokens to the stock tokenizer before add_copy_head."
            )
        return 0

    def add_special_tokens(self, special_tokens_dict: dict[str, Any], *args: Any, **kwargs: Any) -> int:
        # The stock method would give a token its role before finding that it can't be added.
        for tokens in special_tokens_dict.values():
            self._add_tokens(list(tokens) if isinstance(tokens, list | tuple) else [tokens])
        return super().add_special_tokens(special_tokens_dict, *args, **kwargs)

    def frame(self, target: bool) -> tuple[list[int], list[int]]:
        """The ids that the backbone puts before and after a text. A multilingual one has other ones for targets."""
        text = {"text_target" if target else "text": "a"}
        try:
            inner = self.backbone_tokenizer(**text, add_special_tokens=False)["input_ids"]
        except KeyError as error:
            if error.args != (None,):
                raise
            raise ValueError("This tokenizer tags each target with its language. Set tokenizer.tgt_lang.") from None
        whole = self.backbone_tokenizer(**text)["input_ids"]
        start = next(at for at in range(len(whole) + 1) if whole[at : at + len(inner)] == inner)
        # SeamlessM4T's puts the decoder's start before a target's tag, and the model would add it again.
        first = int(target and start > 1 and whole[0] == self.eos_token_id)
        return whole[first:start], whole[start + len(inner) :]

    def vocabulary_hash(self) -> str:
        return self._vocabulary_hash

    @cached_property
    def _vocabulary_hash(self) -> str:
        """It takes up to a second, each call of `align` asks, and no token can be added."""
        return hashlib.sha256(json.dumps(sorted(self.get_vocab().items())).encode()).hexdigest()[:16]

    def save_pretrained(self, save_directory: Any, push_to_hub: bool = False, **kwargs: Any) -> tuple[str, ...]:
        """Write the backbone tokenizer's own files, and add our settings to its `tokenizer_config.json`."""
        files = self.backbone_tokenizer.save_pretrained(save_directory)
        path = Path(save_directory) / "tokenizer_config.json"
        stored = json.loads(path.read_text(encoding="utf-8"))
        stored.pop("auto_map", None)
        stored |= {name: getattr(self, name) for name in self.settings}
        stored |= {"backbone_tokenizer_class": stored["tokenizer_class"], "tokenizer_class": type(self).__name__}
        if self._auto_class is not None:
            custom_object_save(self, save_directory, config=stored)
        path.write_text(json.dumps(stored, indent=2, sort_keys=True, ensure_ascii=False) + "\n", encoding="utf-8")
        if push_to_hub:
            self.push_to_hub(kwargs.pop("repo_id", Path(save_directory).name), **kwargs)
        return files

    def push_to_hub(self, repo_id: str, *, private: bool | None = None, **kwargs: Any) -> str:
        """A vocabulary that was made from the user's data is published only with `private=False`."""
        if "segment" in self.backbone_tokenizer.init_kwargs and private is not False:
            api = HfApi(token=kwargs.get("token"))
            repo_id = api.create_repo(repo_id, private=True, exist_ok=True).repo_id
            if not api.model_info(repo_id).private:
                raise ValueError(
                    f"This vocabulary is made of the words of its training data, and anyone could read {repo_id}. "
                    "Make that repo private on the Hub, or pass private=False to publish those words."
                )
        return super().push_to_hub(repo_id, private=private, **kwargs)

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Self:
        stored = get_tokenizer_config(name, **kwargs)
        if "backbone_tokenizer_class" not in stored:
            raise ValueError(
                f"{name} holds no {cls.__name__}. Save the tokenizer that add_copy_head returned beside its model."
            )
        check_format_version(stored["format_version"], "tokenizer")
        settings = {key: kwargs.pop(key, stored[key]) for key in cls.settings}
        class_name = stored["backbone_tokenizer_class"]
        backbone_class = (
            JiebaTokenizer if class_name == JiebaTokenizer.__name__ else tokenizer_class_from_name(class_name)
        )
        if backbone_class is None:
            raise ValueError(f"{name} needs a {class_name}, which is unknown here. Import or upgrade its package.")
        backbone = backbone_class.from_pretrained(name, *args, **kwargs)
        for key in (*cls.settings, "backbone_tokenizer_class", "auto_map"):
            backbone.init_kwargs.pop(key, None)
        return cls(backbone, **settings)
