import json
import math

import pytest
import tiny
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from pgn_hf import PointerGeneratorTokenizer, add_copy_head, build_word_tokenizer
from pgn_hf.alignment.tokens import output_spans
from pgn_hf.cli import main
from pgn_hf.loading.models import without_copy_head
from pgn_hf.tasks.generation import PointerGeneratorPipeline

pytestmark = pytest.mark.filterwarnings("ignore:.*cut at the length limit")


def pipeline(model, tokenizer, **settings):
    return PointerGeneratorPipeline(model=model, tokenizer=tokenizer, device="cpu", **settings)


def lstm():
    return add_copy_head(*tiny.lstm(std=0.6, match_length=3))


def byte_tokenizer():
    """Like BART's: a Chinese character is three tokens."""
    tokens = ["<pad>", "</s>", "<unk>", "<s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġa", "Ġä"]
    tokenizer = Tokenizer(models.BPE({token: id_ for id_, token in enumerate(tokens)}, [("Ġ", "a"), ("Ġ", "ä")]))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 3), add_prefix_space=False)
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "bos_token": "<s>"}
    return transformers.TokenizersBackend(tokenizer_object=tokenizer, **special)


def around(tokenizer):
    return pipeline(*add_copy_head(tiny.backbone(vocab_size=len(tokenizer)), tokenizer, gate_start=0.01))


def forced(pipe, source, target, **options):
    """The result of a search that may write only `target`."""
    labels = pipe.tokenizer(options.get("prefix", "") + source, text_target=target)["labels"]
    allowed = {"prefix_allowed_tokens_fn": lambda _, ids: [labels[len(ids) - 1]], "max_new_tokens": len(labels)}
    return pipe(source, trace=True, **allowed, **options)[0]


@pytest.mark.parametrize(
    "options", [{}, {"num_beams": 3}, {"force_p_gen": 0.3}, {"do_sample": True, "top_k": 0}], ids=str
)
@pytest.mark.parametrize("kind", ["t5", "bart", "mbart", "encoder-decoder", "lstm"])
def test_probabilities_are_the_scores_of_generate(kind, options):
    model, tokenizer = lstm() if kind == "lstm" else tiny.wrapped(kind)
    # The pipeline puts the longest text first, and sampling depends on the order.
    sources = sorted(tiny.SOURCES, key=len, reverse=True)
    options = options | {"max_new_tokens": 7}
    torch.manual_seed(1)
    output = model.generate(
        **tiny.batch(tokenizer, sources), return_dict_in_generate=True, output_scores=True, **options
    )
    scores = model.compute_transition_scores(output.sequences, output.scores, output.get("beam_indices"))
    torch.manual_seed(1)
    results = pipeline(model, tokenizer)(sources, trace=True, **options)

    for result, ids, row_scores in zip(results, output.sequences[:, 1:].tolist(), scores.tolist(), strict=True):
        trace = result["trace"]
        assert trace and [step["id"] for step in trace] == ids[: len(trace)]
        assert trace[-1]["id"] == tokenizer.eos_token_id or set(ids[len(trace) :]) <= {tokenizer.pad_token_id}
        assert [math.log(step["probability"]) for step in trace] == pytest.approx(row_scores[: len(trace)], abs=2e-4)


def test_the_two_parts_follow_the_formula():
    model, tokenizer = tiny.wrapped(share_unk=False)
    source, target = "the cat met 李 in the mat", "the dog met 李"
    rows = tiny.batch(tokenizer, [source], [target])
    output = model(**rows)
    bare = model.backbone(
        input_ids=model.backbone_ids(rows["input_ids"]), labels=model.backbone_ids(rows["labels"])
    ).logits.softmax(-1)
    trace = forced(pipeline(model, tokenizer), source, target)["trace"]

    assert [step["text"] for step in trace] == ["the", "dog", "met", "", "李", ""]
    assert [step["token"] for step in trace] == [" the", " dog", " met", " ", "李", "</s>"]
    for position, step in enumerate(trace):
        p_gen, pointer = output.p_gen[0, position].item(), output.pointer[0, position]
        assert step["p_gen"] == pytest.approx(p_gen, rel=1e-4)
        candidates = {option["id"]: option for option in step["candidates"]}
        assert list(candidates)[:5] == output.logits[0, position].topk(5).indices.tolist()
        for id_, option in candidates.items():
            generated = p_gen * bare[0, position, id_].item() if id_ < tokenizer.first_oov_id else 0
            copied = (1 - p_gen) * pointer[rows["input_ids"][0] == id_].sum().item()
            assert (option["generated"], option["copied"]) == pytest.approx((generated, copied), abs=1e-5)
        assert step["copy_share"] == pytest.approx(candidates[step["id"]]["copied"] / step["probability"], rel=1e-4)

    the, dog = trace[:2]
    assert the["source_span"] == ([0, 3] if output.pointer[0, 0, 0] > output.pointer[0, 0, 6] else [17, 20])
    assert (dog["copy_share"], dog["source_span"]) == (0, None)


def test_a_share_of_unk_counts_as_copied():
    pipe = pipeline(*tiny.wrapped(share_threshold=0))
    the, _, name, _ = forced(pipe, "the 李", "the 李", force_p_gen=1)["trace"]
    assert (the["p_gen"], the["copy_share"], the["source_span"], the["oov"]) == (1, 0, None, False)
    assert (name["p_gen"], name["copy_share"], name["source_span"], name["oov"]) == (1, 1, [4, 5], True)


BYTES = PointerGeneratorTokenizer(byte_tokenizer())
TOKENIZERS = {
    "unigram": tiny.unigram_tokenizer,
    "bytes": byte_tokenizer,
    "words": lambda: build_word_tokenizer(tiny.WORDS),
    "wordpiece": tiny.uncased_wordpiece_tokenizer,
    "marian": None,
}
PIECES = [
    "the",
    "cat",
    "dogs",
    " ",
    " ",
    "  ",
    "\n",
    ",",
    ".",
    "Łódź",
    "北",
    "京都",
    "他",
    "👍🏽",
    "שלום",
    "</s>",
    "{x}",
    "𠮷",
]


@pytest.fixture(scope="module", params=TOKENIZERS)
def pipe(request, tmp_path_factory):
    build = TOKENIZERS[request.param]
    return around(build() if build else tiny.marian_tokenizer(tmp_path_factory.mktemp("marian")))


@settings(max_examples=12)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join).filter(str.strip))
def test_spans_cut_from_the_source_are_the_copied_text(pipe, source):
    result = forced(pipe, source, source, prefix="copy: ")
    covered = set()
    for step in result["trace"]:
        assert result["generated_text"][slice(*step["span"])] == step["text"]
        covered |= set(range(*step["span"]))
        if step["source_span"]:
            assert source[slice(*step["source_span"])] == step["text"]
        else:  # A known token may have come from the prefix, or be cut another way in a target.
            assert not step["oov"]
    assert "".join(result["generated_text"][at] for at in sorted(covered)) == "".join(source.split())
    assert json.loads(json.dumps(result)) == result


def test_each_byte_gets_its_own_character():
    # 京 and 他 start with the same byte.
    trace = forced(around(byte_tokenizer()), "他a京", "京他")["trace"]
    assert [(step["text"], step["source_span"]) for step in trace if step["text"]] == [
        *[("京", [2, 3])] * 3,
        *[("他", [0, 1])] * 3,
    ]
    assert [step["token"] for step in trace[1:4]] == [r"\xe4", r"\xba", r"\xac"]


@given(st.lists(st.integers(0, 261), max_size=12))
def test_any_bytes_are_placed_in_order(ids):
    output = BYTES.decode(ids, skip_special_tokens=True).strip()
    spans = output_spans(BYTES, ids, "[]", output)
    covered = {at for span in spans for at in range(*span)}
    assert covered >= {at for at, character in enumerate(output) if not character.isspace()}
    starts = [start for start, end in spans if end > start]
    assert starts == sorted(starts)


def test_a_span_has_the_sources_own_spelling():
    (step, _) = forced(pipeline(*tiny.wrapped()), "a ｃａｔ", "cat")["trace"]
    assert (step["text"], step["source_span"]) == ("ｃａｔ", [2, 5])


def test_the_prefix_is_no_part_of_the_source():
    pipe = pipeline(*tiny.wrapped(prefix="copy name: "))
    copy, cat, _ = forced(pipe, "a cat", "copy cat")["trace"]
    assert copy["copy_share"] > 0 and copy["source_span"] is None
    assert cat["source_span"] == [2, 5]
    assert {tuple(place["span"]) for place in copy["pointer"] + cat["pointer"]} == {(0, 1), (2, 5)}


def test_each_sequence_of_each_text_has_its_own_trace():
    pipe, sources = pipeline(*tiny.wrapped(), trace=True), ["a 李", " ", *tiny.SOURCES]
    results = pipe(sources, num_beams=2, num_return_sequences=2, force_p_gen=0, min_new_tokens=5, max_new_tokens=5)
    assert results[1] == [{"generated_text": "", "trace": []}] * 2
    for source, (first, second) in zip(sources[:1] + sources[2:], results[:1] + results[2:], strict=True):
        assert first["trace"] != second["trace"]
        for step in first["trace"] + second["trace"]:
            assert step["copy_share"] == pytest.approx(1)
            assert not step["text"] or source[slice(*step["source_span"])] == step["text"]


def test_a_model_with_no_head_copies_nothing():
    pipe = pipeline(*without_copy_head(tiny.backbone(), tiny.unigram_tokenizer()))
    assert {(step["p_gen"], step["copy_share"]) for step in pipe("a cat", trace=True)[0]["trace"]} == {(1, 0)}


@pytest.mark.parametrize("flags", [["--json", "--trace"], ["--trace"]])
def test_generate_prints_it(tmp_path, capsys, flags):
    pipe = pipeline(*tiny.wrapped())
    pipe.save_pretrained(tmp_path)
    assert main(["generate", "--model", str(tmp_path), "--max-new-tokens", "4", *flags, "a 李"]) == 0
    (expected,) = pipe("a 李", trace=True, notes=True, max_new_tokens=4)
    assert json.loads(capsys.readouterr().out) == {"source": "a 李", **expected}


@pytest.mark.pretrained
def test_stock_t5_copies_what_it_cannot_spell():
    source = "She moved from Łódź to 京都."
    pipe = pipeline(*add_copy_head("google-t5/t5-small", prefix="translate English to German: "))
    trace = pipe(source, trace=True, num_beams=4)[0]["trace"]
    copied = [source[slice(*step["source_span"])] for step in trace if step["copy_share"] > 0.5]
    assert copied == [step["text"] for step in trace if step["oov"]] == ["Ł", "ź", "京都"]
