import pytest
import tiny
from transformers import pipeline


@pytest.mark.parametrize("num_beams", [1, 2])
def test_an_output_that_ends_in_padding_is_aligned(num_beams):
    model, tokenizer = tiny.wrapped()
    summarize = pipeline("pointer-summarization", model=model, tokenizer=tokenizer)
    options = {"sequence_bias": [[[tokenizer.pad_token_id], 100.0]], "max_new_tokens": 4, "num_beams": num_beams}
    results = summarize(tiny.SOURCES[:1], **options)
    assert results[0]["summary_text"] == "" and results == summarize(tiny.SOURCES[:1], **options, tuned=False)
