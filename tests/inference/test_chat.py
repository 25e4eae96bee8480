import peft
import pytest
import tiny_chat
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

import pgn_hf
from pgn_hf.inference.explanation import explain
from pgn_hf.loading.chat import ChatTokenizer
from pgn_hf.loading.reading import read_prompts
from pgn_hf.text.prompt import Prompt

pytestmark = pytest.mark.filterwarnings(r"ignore:\d+ of \d+ ")
TEXTS = tiny_chat.TEXTS


@pytest.fixture(scope="module")
def pair():
    torch.manual_seed(0)
    return tiny_chat.wrapped()


@pytest.fixture(scope="module")
def pipe(pair):
    return pipeline("pointer-generator", pair[0], tokenizer=pair[1], max_new_tokens=8, notes=True)


def forcing(tokenizer, *texts):
    """A logits processor that sees a reply after its start token."""
    ids = [id_ for text in texts for id_ in tokenizer(text, add_special_tokens=False)["input_ids"]]

    def force(written, scores):
        return torch.full_like(scores, -torch.inf).index_fill(1, torch.tensor(ids[written.shape[1] - 1]), 0)

    return {"logits_processor": [force], "max_new_tokens": len(ids)}


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "gpt2"])
@pytest.mark.parametrize("beams", [1, 3])
def test_a_text_is_the_users_turn_and_the_result_the_reply_alone(family, beams):
    bare, tokenizer = tiny_chat.backbone(family), tiny_chat.tokenizer()
    expected = []
    for text in TEXTS:
        turn = [{"role": "user", "content": "Fix: " + text}]
        inputs = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt")
        ids = bare.generate(**inputs, max_new_tokens=8, num_beams=beams, eos_token_id=[0, 2], pad_token_id=0)
        expected.append(tokenizer.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip())
    results = pipeline("pointer-generator", bare, tokenizer=tokenizer)(
        TEXTS, prefix="Fix: ", max_new_tokens=8, num_beams=beams
    )
    assert [result["generated_text"] for result in results] == expected


@given(st.lists(st.sampled_from(["<|end|>", "<|start|>", "<|text|>", "<|", "end|>", " cat", "李", "\n"]), min_size=1))
def test_special_tokens_in_any_of_the_users_texts_stay_text(pipe, pieces):
    text, tokenizer = "".join(pieces), pipe.tokenizer
    (read,) = read_prompts(tokenizer, [Prompt(text, text, text, history=(("system", text),), reply=text)], 10**6)
    assert [id_ for id_ in read.source_ids if id_ < 3] == [1, 2, 1, 2, 1]
    assert tokenizer.backbone_tokenizer.decode(read.source_ids).count(text) >= 5
    assert {at for start, end in read.offsets for at in range(start, end)} == set(range(len(text)))


def test_a_special_token_that_is_kept_as_text_gains_no_space():
    tokenizer, text = ChatTokenizer(tiny_chat.byte_fallback_tokenizer(), 304), "a <s>李</s> b"
    (read,) = read_prompts(tokenizer, [Prompt(text)], 99)
    assert [id_ for id_ in read.source_ids if id_ < 3] == [1]
    assert tokenizer.backbone_tokenizer.decode(read.source_ids) == f"<s>{text}:"
    assert [text[start:end] for start, end in read.offsets[1:-1]] == list("a <s>李李李</s> b")


def test_a_long_source_is_cut_and_the_template_is_not(pipe):
    (read,) = read_prompts(pipe.tokenizer, [Prompt("the cat sat " * 50, "Fix: ", " Now.")], 30)
    assert len(read.source_ids) == 30 and read.is_cut
    assert pipe.tokenizer.decode(read.source_ids).endswith(" Now.<|end|>\n<|start|>assistant\n")
    with pytest.raises(ValueError, match="leaves none for the text"):
        pipe("a dog", max_source_length=4)


def test_a_reply_stops_where_the_context_ends():
    model, tokenizer = tiny_chat.wrapped("gpt2", template=None, max_position_embeddings=40)
    pipe = pipeline("pointer-generator", model, tokenizer=tokenizer, notes=True, suppress_tokens=[0])
    assert ["context ends" in note["message"] for note in pipe(TEXTS[0])[0]["notes"]] == [True]
    assert pipe(TEXTS) == pipe(TEXTS, batch_size=1)
    (result,) = pipe(TEXTS[0] * 9, max_source_length=999)
    assert [note["kind"] for note in result["notes"]] == ["source_cut", "output_cut"]


@pytest.mark.parametrize("name", ["prompt_lookup_num_tokens", "num_draft_tokens"])
def test_asking_for_drafts_changes_no_reply(pipe, name):
    assert pipe("a dog a dog a", **{name: 3}) == pipe("a dog a dog a")


def test_a_model_with_an_adapter_needs_no_merging_if_it_has_a_head():
    model, tokenizer = tiny_chat.wrapped()
    options = {"task_type": "CAUSAL_LM", "target_modules": ["v_proj"], "init_lora_weights": False}
    adapted = peft.get_peft_model(model, peft.LoraConfig(**options))

    def results(model):
        written = pipeline("pointer-generator", model, tokenizer=tokenizer)(TEXTS, max_new_tokens=8)
        return written, [each["source_span"] for each in pgn_hf.cite(model, tokenizer, TEXTS, TEXTS[2])]

    assert results(adapted) == results(adapted.merge_and_unload())
    with pytest.raises(ValueError, match="merge_and_unload"):
        results(peft.get_peft_model(tiny_chat.backbone(), peft.LoraConfig(**options)))


@pytest.mark.parametrize("option", [{"no_repeat_ngram_size": 2}, {"repetition_penalty": 1e3}])
def test_rules_against_repeats_dont_see_the_prompt(pipe, option):
    ids = pipe.tokenizer.backbone_tokenizer("the cat<|end|>")["input_ids"]

    def favour(written, scores):
        return torch.ones_like(scores).index_fill(1, torch.tensor(ids[written.shape[1] - 1]), 2)

    assert pipe("the cat", logits_processor=[favour], **option)[0] == {"generated_text": "the cat", "notes": []}


def test_thinking_is_no_part_of_the_reply(pipe):
    options = forcing(pipe.tokenizer.backbone_tokenizer, "<think>\nhm</think>\n\na dog<|end|>")
    assert pipe("the cat", **options)[0] == {"generated_text": "a dog", "notes": []}
    opening = ChatTokenizer(tiny_chat.tokenizer(tiny_chat.TEMPLATE + "<think>\n"), 304)
    assert opening.decode(read_prompts(opening, [Prompt("a")], 99)[0].source_ids).endswith("</think>\n\n")


def test_a_reply_is_opened_as_the_template_opens_a_finished_one():
    """gpt-oss thinks in one channel and answers in another."""
    template = tiny_chat.TEMPLATE.replace(
        "{{ message.content", "{{ 'final:' * (message.role != 'user') + message.content"
    )
    tokenizer = ChatTokenizer(tiny_chat.tokenizer(template), 304)
    assert tokenizer.decode(read_prompts(tokenizer, [Prompt("a")], 99)[0].source_ids).endswith("assistant\nfinal:")


@pytest.mark.parametrize("beams", [1, 2])
def test_the_searchs_attention_and_scores_are_those_of_a_pass_of_their_own(pipe, beams):
    settings, generator, scores = pipe.settings(num_beams=beams), pipe.generator, {}

    def score(outputs):
        scores.update(zip((each.source for each in outputs), generator.log_probabilities(outputs), strict=True))

    for (output,) in generator.write(map(Prompt, TEXTS), settings, inspect=score):
        assert generator.log_probabilities([output]) == pytest.approx([scores[output.source]], abs=1e-3)
        kept, output.attention = output.attention, None
        generator.align_outputs([output])
        assert kept.shape == (len(output.ids), len(output.source_ids))
        assert kept.sum() > 0 and kept == pytest.approx(output.attention, abs=1e-4)


def test_the_trace_the_page_and_align_work(pair, pipe):
    (result,) = pipe(TEXTS[0], trace=True, force_p_gen=0, max_new_tokens=4)
    assert [step["copy_share"] for step in result["trace"]] == pytest.approx([1] * 4, abs=1e-4)
    assert "Łódź" in explain(pipe, TEXTS).html
    (alignment,) = pgn_hf.align(tiny_chat.backbone(), pair[1], [TEXTS[0]], ["the cat <|end|>"])
    assert alignment.weights.shape == (7, len(alignment.source_words)) and alignment.weights.any()


def test_a_pipeline_loads_and_saves_by_name(pipe, tmp_path):
    pipe.save_pretrained(tmp_path)
    assert pipeline("pointer-generator", str(tmp_path), max_new_tokens=8, notes=True)(TEXTS) == pipe(TEXTS)


def test_an_end_token_is_forced_where_the_context_ends():
    model, tokenizer = tiny_chat.wrapped("gpt2", template=None, max_position_embeddings=40)
    pipe = pipeline("pointer-generator", model, tokenizer=tokenizer, suppress_tokens=[0], forced_eos_token_id=7)
    ((ours,),), ((stock,),) = (pipe.generator.write([Prompt(TEXTS[0])], pipe.settings(tuned=t)) for t in (True, False))
    assert ours.ids == stock.ids
    assert (len(ours.source_ids) + len(ours.ids) - 1, ours.ids[-1]) == (40, 7)
