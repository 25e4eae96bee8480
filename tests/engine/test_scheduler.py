"""A decoder-only model in the engine, beside the stock `generate`, which `tuned=False` selects."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import peft
import pytest
import tiny_chat
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import pipeline

from pgn_hf import add_copy_head
from pgn_hf.engine import onednn, scheduler, turns
from pgn_hf.engine.decoders import FastCausalDecoder, OwnDecoder
from pgn_hf.engine.engine import Engine
from pgn_hf.engine.passes import PackedPass, PromptCache
from pgn_hf.text.prompt import Prompt

pytestmark = pytest.mark.filterwarnings(r"ignore:\d+ of \d+ ")
TEXTS = [*tiny_chat.TEXTS, "the cat sat on the mat and the cat sat on the dog"]
KINDS = {
    **dict.fromkeys(["llama", "qwen2", "qwen3", "mistral"], FastCausalDecoder),
    **dict.fromkeys(["gemma3_text", "opt", "phi3", "olmo2", "gpt2", "gpt_neox", "mixtral", "cohere"], OwnDecoder),
    **dict.fromkeys(["gemma2", "gemma4_text"]),
}


def made(family="llama", **options):
    torch.manual_seed(0)
    model, tokenizer = tiny_chat.wrapped(family, **options)
    return pipeline("pointer-generator", model, tokenizer=tokenizer, max_new_tokens=14)


@pytest.fixture(scope="module")
def pipe():
    return made()


@pytest.fixture
def passes(monkeypatch):
    """For each pass, the number of tokens of each of its prompts."""
    sizes, finish = [], PackedPass.finish
    monkeypatch.setattr(PackedPass, "finish", lambda self: sizes.append(self.sizes) or finish(self))
    return sizes


def written(pipe, texts=TEXTS, **options):
    return [each for outputs in pipe.generator.write(map(Prompt, texts), pipe.settings(**options)) for each in outputs]


def assert_as_stock(pipe, texts=TEXTS, **options):
    ours, stock = written(pipe, texts, **options), written(pipe, texts, **options, tuned=False)
    assert [(each.ids, each.notes) for each in ours] == [(each.ids, each.notes) for each in stock]
    for one, other in zip(ours, stock, strict=True):
        assert one.attention == pytest.approx(other.attention, abs=1e-4)


def copying(pipe, text):
    """A processor that makes the model write this text."""
    ids = pipe.tokenizer(text_target=text)["input_ids"]
    return lambda so_far, scores: scores.index_fill(1, torch.tensor(ids[so_far.shape[1] - 1]), 1e3)


@pytest.mark.parametrize("family", KINDS)
def test_each_family_gets_the_fastest_way_that_writes_what_it_does(family, monkeypatch):
    monkeypatch.setattr(scheduler, "STEP_TOKENS", 17)
    pipe = made(family)
    found = Engine().scheduler(pipe.model)
    assert (found and found.fit.kind) is KINDS[family]
    assert_as_stock(pipe)
    assert_as_stock(pipe, TEXTS[:2], num_beams=3, num_return_sequences=2, max_new_tokens=9)


@pytest.mark.parametrize(
    "family, options",
    [
        ("granite", {"residual_multiplier": 0.9}),
        ("smollm3", {"no_rope_layers": [1, 0]}),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}),
    ],
)
def test_the_llama_layout_with_other_arithmetic_is_not_taken_for_llama(family, options):
    pipe = made(family, **options)
    found = Engine().scheduler(pipe.model)
    assert found is None or found.fit.kind is OwnDecoder
    assert_as_stock(pipe, TEXTS[:1])


@pytest.mark.parametrize(
    "options",
    [
        {"force_p_gen": 0},
        {"force_p_gen": 1, "repetition_penalty": 1.4},
        {"no_repeat_ngram_size": 2, "min_new_tokens": 9},
        {"verbatim": True, "num_beams": 2, "length_penalty": 0.5},
        {"do_sample": True, "top_k": 1, "num_return_sequences": 2},
        {"stop_strings": ["a", "e"], "suppress_tokens": [7], "batch_size": 1},
        {"batch_size": 2, "num_draft_tokens": 0},
    ],
)
def test_settings_act_as_in_the_stock_generate(pipe, options, passes):
    assert_as_stock(pipe, **options)
    assert passes and max(map(len, passes)) <= options.get("batch_size", 99)


@settings(max_examples=15)
@given(
    texts=st.lists(st.lists(st.sampled_from(["the cat ", "a dog ", "李"]), min_size=1).map("".join), max_size=5),
    step=st.integers(12, 40),
    most=st.integers(1, 4),
)
def test_no_row_depends_on_its_company_or_on_earlier_calls(pipe, texts, step, most):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scheduler, "STEP_TOKENS", step)
        assert_as_stock(pipe, texts, batch_size=most, max_new_tokens=6, force_p_gen=0.2)


def test_every_row_of_a_batch_drafts(pipe, passes):
    text = "one two three four five six seven eight nine ten"
    options = {"logits_processor": [copying(pipe, text)], "max_new_tokens": 99}
    outputs = written(pipe, [f"{start}{text}" for start in "1234"], **options)
    assert [each.text for each in outputs] == [text] * 4
    assert len(passes) < len(outputs[0].ids) / 2 and any(len(sizes) == 4 and min(sizes) > 4 for sizes in passes[2:])


@pytest.mark.parametrize("prefix", ["", "Say this:\n"])
def test_a_short_source_is_repeated_in_the_pass_that_reads_it(pipe, passes, prefix):
    pipe("warm")
    passes.clear()
    assert pipe("one", prefix=prefix, logits_processor=[copying(pipe, "one")]) == [{"generated_text": "one"}]
    assert len(passes) == 1


def test_a_start_that_was_read_is_not_read_again(passes):
    pipe, document = made(), "the cat sat on the mat. " * 20
    written(pipe, [document + "Who?"], max_new_tokens=1)
    first = sum(map(sum, passes))
    passes.clear()
    assert_as_stock(pipe, [document + "Where?"], max_new_tokens=1)
    assert sum(map(sum, passes)) < first / 5


def test_a_second_question_takes_the_first_ones_keys_over():
    pipe, document, firsts = made(), "the cat sat on the mat. " * 20, []
    written(pipe, [document + "Who?"])
    (cache,) = pipe.generator._engine.scheduler(pipe.model).kept
    table = cache.table
    list(pipe.generator.write([Prompt(document + "Where?")], pipe.settings(), inspect=firsts.extend))
    assert firsts[0].prefill[1].table is table
    # Its keys are gone by the time that the earlier reply is scored.
    assert_as_stock(pipe, [document + "Why?", document + "Who?"], batch_size=1)
    assert firsts[0].prefill[1].table is None
    assert pipe.generator.log_probabilities(firsts) == pytest.approx([sum(firsts[0].log_probs)], abs=1e-4)


@pytest.mark.skipif(not onednn.works(), reason="needs oneDNN on x86")
@pytest.mark.parametrize(("texts", "batch_size", "has_copy"), [(1, None, True), (1, 1, False), (8, None, False)])
def test_only_a_few_texts_with_no_batch_size_get_a_copy_of_the_weights(texts, batch_size, has_copy, monkeypatch):
    packed, pack = [], onednn.pack
    monkeypatch.setattr(onednn, "pack", lambda weight: packed.append(weight) or pack(weight))
    assert_as_stock(made(), TEXTS[:1] * texts, batch_size=batch_size, max_new_tokens=3)
    assert bool(packed) == has_copy


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.self_attn.k_proj.weight.data.mul_(-1),
        lambda layer: layer.mlp.register_forward_hook(lambda _module, _inputs, output: -output),
    ],
)
def test_the_next_call_sees_a_change_of_the_model(change):
    pipe = made()
    before = pipe(TEXTS)
    change(pipe.model.get_decoder().layers[0])
    assert_as_stock(pipe)
    assert pipe(TEXTS) != before


def test_no_keys_outlast_an_adapter_that_is_switched_off():
    model, tokenizer = tiny_chat.wrapped()
    adapted = peft.get_peft_model(model, peft.LoraConfig(target_modules=["k_proj"], init_lora_weights=False)).eval()
    pipe = pipeline("pointer-generator", adapted, tokenizer=tokenizer, max_new_tokens=4)
    assert_as_stock(pipe, TEXTS[:1])
    with adapted.disable_adapter():
        assert_as_stock(pipe, TEXTS[:1])


def test_an_adapter_that_the_prompt_invokes_is_not_skipped():
    model, tokenizer = tiny_chat.wrapped()
    invoked = {"task_type": "CAUSAL_LM", "alora_invocation_tokens": [tokenizer.convert_tokens_to_ids("<|end|>")]}
    adapted = peft.get_peft_model(model, peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False, **invoked))
    pipe = pipeline("pointer-generator", adapted.eval(), tokenizer=tokenizer, max_new_tokens=4)
    assert_as_stock(pipe, TEXTS[:1])


def test_a_seed_settles_the_samples_whatever_runs_beside_them(pipe):
    def sampled(seed, **options):
        torch.manual_seed(seed)
        return pipe(TEXTS, do_sample=True, num_return_sequences=2, **options)

    assert sampled(1) == sampled(1, batch_size=1, num_draft_tokens=0) != sampled(2)
    assert sampled(1)[0][0] != sampled(1)[0][1]


def test_the_search_keeps_each_tokens_probability(pipe):
    for output in written(pipe, suppress_tokens=[0, 2]):
        kept, output.log_probs = output.log_probs, []
        assert kept == pytest.approx(pipe.generator.token_log_probabilities([output])[0], abs=1e-3)


@pytest.mark.parametrize("tuned", [True, False])
def test_a_listener_hears_a_reply_grow_and_can_end_it(pipe, tuned):
    heard = []
    options = {"logits_processor": [copying(pipe, "the cat sat on the mat")], "tuned": tuned, "notes": True}
    result = pipe(TEXTS[3], listen=lambda _, text: heard.append(text) or "sat" in text, **options)
    assert result == [{"generated_text": "the cat sat", "notes": []}]
    assert heard == ["the", "the ", "the cat", "the cat ", "the cat sat"]


def test_threads_keep_their_rows_and_their_errors_to_themselves(pipe):
    expected = pipe(TEXTS[:1], num_draft_tokens=0, min_new_tokens=14)

    def fail(_prompt, text):
        raise KeyError(text)

    with ThreadPoolExecutor(3) as pool:
        failing = pool.submit(pipe, TEXTS[1], listen=fail)
        others = [pool.submit(pipe, TEXTS[:1], num_draft_tokens=0, min_new_tokens=14) for _ in range(2)]
    assert [each.result() for each in others] == [expected] * 2
    assert isinstance(failing.exception(), KeyError)
    assert not pipe.generator._engine.scheduler(pipe.model).callers


@contextmanager
def beside(pipe, text, **options):
    """Gives the future of a call in another thread, which hands its rows in, and takes no step until the exit."""
    found, waits, goes = pipe.generator._engine.scheduler(pipe.model), threading.Event(), threading.Event()

    def pause():
        if threading.get_ident() == thread and any(caller.thread == thread for caller in found.callers):
            waits.set()
            goes.wait(30)
        usual()

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
        thread, usual = pool.submit(threading.get_ident).result(), turns.pause
        patch.setattr(turns, "pause", pause)
        patch.setattr(scheduler, "FREE_TOKENS", 99)  # So its whole prompt fits into anyone's step.
        future = pool.submit(pipe, text, **options)
        try:
            assert waits.wait(30)
            yield future
        finally:
            goes.set()


def test_a_row_that_breaks_the_pass_fails_only_its_own_call():
    pipe = made()
    expected = pipe(TEXTS[0])

    def refuse(_module, inputs):
        if pipe.tokenizer.convert_tokens_to_ids("%") in inputs[0]:
            raise IndexError("No such token.")

    pipe.model.get_input_embeddings().register_forward_pre_hook(refuse)
    with beside(pipe, "100%") as other:
        assert pipe(TEXTS[0]) == expected
    assert isinstance(other.exception(), IndexError)


def test_an_interrupt_changes_no_reply_of_another_thread(pipe):
    def interrupt(_prompt, _text):
        raise KeyboardInterrupt

    expected = pipe(TEXTS[0], force_p_gen=1)
    with (
        beside(pipe, TEXTS[1], listen=interrupt) as first,
        beside(pipe, TEXTS[0], force_p_gen=1) as second,
        pytest.raises(KeyboardInterrupt),
    ):
        pipe(TEXTS[2])
    assert "Another thread was interrupted" in str(first.exception())
    assert second.result() == expected


def test_a_prompt_is_read_alike_while_another_thread_tokenizes(pipe):
    def read(_number):
        pipe.generator.length("a dog " * 400, special=False)
        return pipe.generator.length("a dog " * 60)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(read, range(200))) == {read(0)}


@pytest.mark.parametrize("tokens", [10, 11])
def test_a_limit_inside_a_character_spoils_no_other(tokens):
    model, tokenizer = add_copy_head(tiny_chat.backbone(), tiny_chat.byte_fallback_tokenizer())
    pipe = pipeline("pointer-generator", model, tokenizer=tokenizer, max_new_tokens=tokens, trace=True)
    (result,) = pipe("a", logits_processor=[copying(pipe, "a 北京市 b")])
    assert result["generated_text"] == "a 北京\N{REPLACEMENT CHARACTER}"


def test_a_listener_may_call_the_pipeline(pipe):
    inner = []
    outer = pipe(TEXTS, max_new_tokens=3, listen=lambda *_: inner.append(pipe("a dog", max_new_tokens=2)))
    assert outer == pipe(TEXTS, max_new_tokens=3)
    assert inner == [pipe("a dog", max_new_tokens=2)] * 12


def test_scoring_many_prompts_keeps_the_keys_of_few(pipe, monkeypatch):
    filled, counts, reserve = weakref.WeakSet(), [], PromptCache.reserve

    def counting(cache, *args):
        filled.add(cache)
        counts.append(len(filled))
        return reserve(cache, *args)

    monkeypatch.setattr(PromptCache, "reserve", counting)
    monkeypatch.setattr(scheduler, "MOST_ROWS", 2)
    pipe.generator.align([Prompt(f"{number} cats") for number in range(20)], ["cats"] * 20, pipe.settings())
    assert max(counts) <= 10


@pytest.mark.parametrize("name, length", [("max_new_tokens", 0), ("max_length", 1)])
def test_a_length_of_nothing_is_not_taken_for_no_limit(pipe, name, length):
    with pytest.raises(ValueError, match=f"{name} is {length}, but must be"):
        pipe("a dog", **{name: length})


@pytest.mark.skipif(not onednn.works(), reason="needs oneDNN on x86")
@pytest.mark.parametrize("family", ["llama", "phi3", "gemma2"])
@pytest.mark.parametrize("dtype, int8", [(torch.float32, True), (torch.bfloat16, True), (torch.float16, False)])
def test_other_precisions_stay_near_float32(family, dtype, int8):
    def first_steps(pipe, **options):
        seen = []
        pipe(TEXTS[0], max_new_tokens=1, logits_processor=[lambda _, scores: seen.append(scores) or scores], **options)
        return seen[0].softmax(-1)

    pipe = made(family)
    exact = first_steps(pipe)
    pipe.model.to(dtype)
    assert 1e-6 < (first_steps(pipe, int8=int8) - exact).abs().sum() < 0.15


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["llama", "gemma3_text"])
@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"do_sample": True, "top_k": 1}])
def test_on_a_gpu_it_writes_what_generate_does(family, options, passes):
    pipe = made(family)
    assert pipe.device.type == "cuda"
    assert_as_stock(pipe, **options)
    assert passes


@pytest.mark.gpu
def test_on_a_gpu_a_servers_seed_settles_the_samples():
    def sampled():
        with turns.seeded(1, pipe.device):
            return pipe(TEXTS, do_sample=True)

    pipe = made()
    assert sampled() == sampled()


@pytest.mark.skipif(not onednn.works(), reason="needs oneDNN on x86")
def test_in_bfloat16_a_reply_does_not_depend_on_what_was_read_before():
    pipe, text = made(hidden_size=64, head_dim=16), "the cat met 李 in Łódź and sat on the mat. " * 6
    pipe.model.bfloat16()
    (first,) = written(pipe, [text])
    for before in text, text[:70], text[:131] + "a dog":
        written(pipe, [before])
        assert written(pipe, [text])[0].log_probs == first.log_probs
