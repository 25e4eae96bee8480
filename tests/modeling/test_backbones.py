"""Each of Transformers' sequence-to-sequence types is refused with its reason, or passes the equivalences."""

import copy

import pytest
import tiny
import torch
from torch.testing import assert_close
from transformers import AutoConfig, AutoModelForSeq2SeqLM, pipeline
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

import pgn_hf

pytestmark = pytest.mark.filterwarnings("ignore:Version v4.12.0 introduces")  # From a bare EncoderDecoderModel.
CLOSE = {"atol": 2e-4, "rtol": 1e-4}
AUDIO = "audioflamingo3 glmasr granite_speech granite_speech_plus moss_transcribe_diarize musicflamingo nemo_speechlm"
AUDIO += " omniasr qwen2_audio qwen3_asr vibevoice_asr voxtral voxtral_realtime"
REFUSED = dict.fromkeys(AUDIO.split(), "reads audio|not an encoder-decoder") | {"fsmt": "needs a shared one"}


def plain_rows(tokenizer):
    sources, targets = ["the cat sat on a mat and went to the dog", "a dog"], ["the dog sat on a mat", "the cat went"]
    rows = tiny.batch(tokenizer, sources, targets)
    del rows["source_oovs"]
    return rows


def check_an_open_gate_gives_the_backbone(model_type):
    bare = tiny.backbone(model_type)
    model, tokenizer = pgn_hf.add_copy_head(copy.deepcopy(bare), tiny.unigram_tokenizer())
    rows = plain_rows(tokenizer)
    scored = rows["labels"] != -100
    expected = bare(**rows).logits.log_softmax(-1)[scored]
    assert_close(model(**rows, force_p_gen=1).logits[scored][:, : len(tokenizer)], expected, **CLOSE)
    del rows["labels"]
    options = {"max_new_tokens": 6, "num_beams": 2}
    assert torch.equal(model.generate(**rows, **options, force_p_gen=1), bare.generate(**rows, **options))


def check_cached_batched_and_reloaded_agree(model, tokenizer, folder):
    rows, options = tiny.batch(tokenizer), {"min_new_tokens": 5, "max_new_tokens": 5, "num_beams": 2}
    options |= {"suppress_tokens": [0], "return_dict_in_generate": True, "output_scores": True}
    expected = model.generate(**rows, **options)
    model.save_pretrained(folder)
    for output, kept in [
        (model.generate(**rows, **options, use_cache=False), slice(None)),
        (model.generate(**tiny.batch(tokenizer, tiny.SOURCES[1:2]), **options), slice(1, 2)),
        (AutoModelForSeq2SeqLM.from_pretrained(folder).generate(**rows, **options), slice(None)),
    ]:
        assert torch.equal(output.sequences, expected.sequences[kept])
        assert_close(output.sequences_scores, expected.sequences_scores[kept], **CLOSE)


def check_it_learns_to_copy(model, tokenizer):
    """Unshared, only the pointer can write a slot, and only training tells it which of the two."""

    def examples(first, second):
        return [f"name {first} and {second}", f"the {first} name {second}"], [first, second]

    model.config.share_unk = False
    rows, optimizer = tiny.batch(tokenizer, *examples("李", "京")), torch.optim.Adam(model.train().parameters(), 0.003)
    start = model.generation_config.decoder_start_token_id
    rows["decoder_input_ids"] = torch.full((2, 1), tokenizer.bos_token_id if start is None else start)
    rows["labels"] = rows["labels"][:, -2:-1]
    for _ in range(80):
        optimizer.zero_grad()
        if (loss := model(**rows).loss) < 0.4:
            break
        loss.backward()
        optimizer.step()
    sources, targets = examples("Ж", "☃")
    write = pipeline("pointer-generator", model=model.eval(), tokenizer=tokenizer)
    results = write(sources, max_new_tokens=1, trace=True)
    assert [result["generated_text"] for result in results] == targets
    assert [alignment.output for alignment in pgn_hf.align(model, tokenizer, sources, targets)] == targets


@pytest.mark.filterwarnings("ignore:2 of 2 outputs were cut")
@pytest.mark.parametrize("model_type", MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES)
def test_each_type_is_refused_with_its_reason_or_works(model_type, tmp_path):
    if model_type in REFUSED:
        AutoConfig.for_model(model_type).save_pretrained(tmp_path)
        with pytest.raises(ValueError, match=f"can't take a copy head: .*({REFUSED[model_type]})"):
            pgn_hf.add_copy_head(tmp_path)
        return
    model, tokenizer = tiny.wrapped(model_type)
    check_an_open_gate_gives_the_backbone(model_type)
    check_cached_batched_and_reloaded_agree(model, tokenizer, tmp_path)
    check_it_learns_to_copy(model, tokenizer)
