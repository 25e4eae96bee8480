import pytest
import tiny
import transformers

from pgn_hf import PointerGeneratorTokenizer
from pgn_hf.constraints.token_text import Token, vocabulary_of


@pytest.mark.parametrize(
    ("backbone", "text"),
    [
        (tiny.unigram_tokenizer, "The cat met 李, in Łódź."),
        (tiny.uncased_wordpiece_tokenizer, "the cats met 12 dogs"),
        (lambda: transformers.ByT5Tokenizer(extra_ids=0), "The cat met 李, in Łódź."),
    ],
)
def test_the_tokens_texts_add_up_to_the_text(backbone, text):
    tokenizer = PointerGeneratorTokenizer(backbone(), max_oovs=8)
    vocabulary = vocabulary_of(tokenizer)
    slots = vocabulary.slots(tokenizer, tokenizer.find_oovs(text))
    written, last = "", Token(False, "", False)
    for id_ in tokenizer(text, text_target=text)["labels"]:
        if id_ in slots or not vocabulary.silent[id_]:
            token = (vocabulary.tokens(last.pending) | slots)[id_]
            written, last = written + token.after(last.space_after), token
    assert written.lstrip() == text
