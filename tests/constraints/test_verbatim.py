import json
import math
import random
import re
import unicodedata

import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import GPT2Config, GPT2LMHeadModel, LogitsProcessor, pipeline

from pgn_hf import VerbatimLogitsProcessor, add_copy_head, cli
from pgn_hf.inference.verbatim import missing
from pgn_hf.tasks.generation import PointerGeneratorPipeline
from pgn_hf.text.number_changes import invented_numbers
from pgn_hf.training import metrics

pytestmark = pytest.mark.filterwarnings(r"ignore:\d+ of \d+ outputs")

SOURCES = ["the cat met 3.5 in 1987", "a dog", "京都２０年 A-1042 is on 7"]


def numbers(text):
    return set(re.findall(r"\d+(?:[.,]\d+)*", unicodedata.normalize("NFKC", text)))


def ungrouped(text):
    """`7,708` is the value `7708`."""
    return {each.replace(",", "") if re.fullmatch(r"[1-9]\d?\d?(,\d{3})+", each) else each for each in numbers(text)}


class Prefers(LogitsProcessor):
    """Stands in for a model that wants to write these ids, and otherwise to stop."""

    def __init__(self, tokenizer, text):
        self.ids, self.end = tokenizer(text)["input_ids"], tokenizer.eos_token_id

    def __call__(self, input_ids, scores):
        wishes = torch.full_like(scores, -20.0)
        wishes[:, self.end] = -10.0
        wishes[:, self.ids[min(input_ids.shape[1], len(self.ids)) - 1]] = 0.0
        return wishes.masked_fill(scores == -math.inf, -math.inf)


class LikesDigits(LogitsProcessor):
    def __init__(self, tokenizer):
        self.ids = tokenizer.convert_tokens_to_ids(list("0123456789.,-A▁"))

    def __call__(self, input_ids, scores):
        scores[:, self.ids] += 8
        return scores


@pytest.fixture(scope="module")
def pipe():
    torch.manual_seed(0)
    return PointerGeneratorPipeline(*tiny.wrapped())


def written(pipe, source, wish, **options):
    options = {"max_new_tokens": 30, "logits_processor": [Prefers(pipe.tokenizer, wish)]} | options
    return pipe(source, **options)[0]["generated_text"]


@pytest.fixture(scope="module", params=["t5", "bart", "bare"])
def pair(request):
    torch.manual_seed(0)
    return (tiny.backbone(), tiny.unigram_tokenizer()) if request.param == "bare" else tiny.wrapped(request.param)


@pytest.mark.parametrize(("beams", "blocking"), [(1, 0), (1, 2), (3, 0), (3, 2)])
def test_a_random_model_at_high_temperature_invents_nothing(pair, beams, blocking):
    model, tokenizer = pair
    # One batch of several sources costs little more than a batch of one.
    draw = random.Random(beams + 10 * blocking)
    sources = ["".join(draw.choices("0179.,-A 京８", k=length)) for length in (1, 5, 9, 12)]
    batch = tokenizer(sources, padding=True, return_tensors="pt")
    guard = VerbatimLogitsProcessor(tokenizer, sources, terms=["cat"], no_repeat_ngram_size=blocking)
    options = {"do_sample": True, "temperature": 5.0, "top_k": 0, "num_beams": beams, "num_return_sequences": 3}
    ids = model.generate(**batch, **options, max_new_tokens=12, logits_processor=[LikesDigits(tokenizer), guard])
    texts = tokenizer.batch_decode(ids, skip_special_tokens=True, source_oovs=batch.get("source_oovs"))
    for row, (text, finished) in enumerate(zip(texts, guard.finish(texts), strict=True)):
        assert ungrouped(finished) <= ungrouped(sources[row // 3])
        assert not re.search(r"\bcat\b", finished)
        # Only a value at the very end of an output that was cut can have been removed.
        assert text.startswith(finished)
        assert finished == text or tokenizer.eos_token_id not in ids[row, 1:]


def test_the_same_model_invents_without_the_guard(pipe):
    def found(**options):
        options |= {"do_sample": True, "temperature": 5.0, "top_k": 0, "num_return_sequences": 20, "max_new_tokens": 20}
        results = pipe(SOURCES, logits_processor=[LikesDigits(pipe.tokenizer)], **options)
        return [set().union(*(numbers(result["generated_text"]) for result in row)) for row in results]

    assert all(row - numbers(source) for row, source in zip(found(), SOURCES, strict=True))
    guarded = found(verbatim=True)
    assert all(row <= numbers(source) for row, source in zip(guarded, SOURCES, strict=True))
    assert guarded[0] == {"3.5", "1987"}


def test_a_greedy_output_that_obeys_the_rule_is_unchanged(pipe):
    sources = [f"{word} {number} {word} 京都" for number, word in enumerate(tiny.WORDS)]
    plain, guarded = (pipe(sources, max_new_tokens=6, verbatim=verbatim) for verbatim in (False, True))
    obeying = [row for row, result in enumerate(plain) if not re.search(r"\d", result["generated_text"])]
    assert len(obeying) > 5
    assert [guarded[row] for row in obeying] == [plain[row] for row in obeying]
    wish = "A-1042 is 3.5, in 1987."
    assert written(pipe, "1987 3.5 A-1042", wish, verbatim=True) == wish


@pytest.mark.parametrize("beams", [1, 3])
def test_a_changed_digit_becomes_the_sources(pipe, beams):
    assert written(pipe, "met in 1987", "in 1997 a cat", num_beams=beams) == "in 1997 a cat"
    assert written(pipe, "met in 1987", "in 1997 a cat", num_beams=beams, verbatim=True) == "in 1987 a cat"


@pytest.mark.parametrize("forced_end", [None, 1])
@pytest.mark.parametrize(("wish", "length"), [("in 1987", 5), ("in 3.5", 4), ("in A-1042", 6)])
def test_a_value_that_the_limit_cuts_is_removed(pipe, wish, length, forced_end):
    options = {"max_new_tokens": length + bool(forced_end), "forced_eos_token_id": forced_end}
    assert written(pipe, "1987 3.5 A-1042", wish, **options) not in ("in", wish)
    with pytest.warns(UserWarning, match="1 of 1 outputs stopped inside a value"):
        assert written(pipe, "1987 3.5 A-1042", wish, verbatim=True, **options) == "in"


def test_ngram_blocking_spares_an_identifier_and_nothing_else(pipe):
    twice = "A-1042 and A-1042"
    assert written(pipe, "A-1042", twice, no_repeat_ngram_size=3) != twice
    assert written(pipe, "A-1042", twice, no_repeat_ngram_size=3, verbatim=True) == twice
    assert written(pipe, "A-1042", "the cat sat the cat sat", no_repeat_ngram_size=3, verbatim=True) == (
        "the cat sat the cat"
    )


def test_a_row_always_has_a_token(pipe):
    eight = pipe.tokenizer.convert_tokens_to_ids("8")
    assert written(pipe, "1987", "1987 cat", verbatim=True, suppress_tokens=[eight]) == "1987 cat"
    guard = VerbatimLogitsProcessor(pipe.tokenizer, "a cat")
    scores = torch.full((1, len(pipe.tokenizer)), -math.inf).index_fill(1, torch.tensor(eight), -3.0)
    assert guard(torch.tensor([[0]]), scores).isfinite().nonzero()[:, 1].tolist() == [pipe.tokenizer.eos_token_id]


def test_the_prefix_is_not_part_of_the_source(pipe):
    assert written(pipe, "a cat", "a 5", prefix="京 5 ", verbatim=True) == "a"
    guarded = pipe("８ 京", prefix="李 ", force_p_gen=0, do_sample=True, num_return_sequences=20, verbatim=True)
    assert set().union(*(numbers(result["generated_text"]) for result in guarded)) == {"8"}


def test_terms_and_separators_turn_the_guard_on(pipe):
    assert written(pipe, "a dog", "the dog met a cat", verbatim_terms=["Cat", "dog"]) == "the dog met a"
    assert written(pipe, "a dog", "a cat", verbatim_terms=["cat"], verbatim=False) == "a cat"
    assert written(pipe, "2,200.5", "2.200,5 9", verbatim_separators=True) == "2.200,5"


def test_terms_from_a_generator_guard_every_call(pipe):
    guarded = PointerGeneratorPipeline(pipe.model, pipe.tokenizer, verbatim_terms=iter(["cat"]))
    assert [written(guarded, "a dog", "a cat") for _ in range(2)] == ["a", "a"]


def test_a_chinese_comma_is_no_thousands_mark():
    assert invented_numbers("100200 100.200 100,200 100 200", "编号100，200") == ["100200", "100.200"]
    assert missing("编号是12，15。", "12,15") == []


def test_rows_may_come_in_any_order_of_steps(pipe):
    ids = torch.tensor([[0, *pipe.tokenizer("in 1987 3.5")["input_ids"]]])
    scores = torch.zeros(1, pipe.model.config.vocab_size)
    used = VerbatimLogitsProcessor(pipe.tokenizer, SOURCES[0])
    used(ids[:, :1], scores)  # The first call has the prompt.
    for length in (9, 4, 1, 10, 5, 4):
        fresh = VerbatimLogitsProcessor(pipe.tokenizer, SOURCES[0])
        fresh(ids[:, :1], scores)
        assert torch.equal(used(ids[:, :length], scores), fresh(ids[:, :length], scores))
    assert not scores.any()


@pytest.mark.parametrize("prompt", ["in 1987 a cat in 19", "a cat -", "a cat in 1987 a"])
def test_a_prompt_is_no_part_of_the_output(pipe, prompt):
    prompted, bare = (VerbatimLogitsProcessor(pipe.tokenizer, SOURCES[0], no_repeat_ngram_size=3) for _ in range(2))
    start, output = (pipe.tokenizer(text, add_special_tokens=False)["input_ids"] for text in (prompt, "in 1987"))
    scores = torch.zeros(1, pipe.model.config.vocab_size)
    for length in range(len(output) + 1):
        rows = (torch.tensor([first + output[:length]]) for first in (start, [0]))
        assert torch.equal(prompted(next(rows), scores), bare(next(rows), scores))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in 1987-19", "in 1987"),
        ("于１９\ufffd", "于"),
        ("a 12 dog", "a dog"),
        ("Anna and Ann", "Anna and"),
        ("10² or 102", "10² or"),
        ("12 km2, SARS-20, 1990s", ", SARS-20, 1990s"),
        ("1987年，10人", "1987年，10人"),
        ("1987년에 a 10-year-old", "1987년에 a 10-year-old"),
    ],
)
def test_finish(pipe, text, expected):
    source = "Anna, 1987，10² km², SARS-20-related, mid-1990s"
    guard = VerbatimLogitsProcessor(pipe.tokenizer, source, terms=["Ann"])
    assert guard.finish([text]) == [expected]


ANY_TEXT = st.text(st.sampled_from("12 .,-/_aAß²½８é\u0301京，\n") | st.characters(codec="utf-8"), max_size=20)


@given(source=ANY_TEXT, text=ANY_TEXT, terms=st.lists(ANY_TEXT.map(lambda text: text[:2])), separators=st.booleans())
def test_finish_keeps_a_source_and_leaves_nothing_invented(pipe, source, text, terms, separators):
    guard = VerbatimLogitsProcessor(pipe.tokenizer, source, terms=terms, separators=separators)
    kept, finished = guard.finish([source, text])
    assert kept == source
    assert missing(source, source, terms=terms, separators=separators) == []
    assert invented_numbers(finished, source) == []


def test_a_very_long_value_is_no_trouble(pipe):
    assert written(pipe, "1234567890" * 500, "in 12345", verbatim=True) == "in"


def test_missing():
    source = "Give 2,200.5 mg of Aspirin (lot A-1042, 阿司匹林) in １９８７, 1990-1995 and 1990."
    terms = ["aspirin", "阿司匹林", "heparin"]
    assert missing(source, source, terms=terms) == []
    assert missing(source, "", terms=terms) == ["2,200.5", "A-1042", "１９８７", "1990", "1995", "aspirin", "阿司匹林"]
    output = "2.200,5 mg ASPIRIN, 1042, 1987, 1995, 19900"
    assert missing(source, output, terms=terms) == ["2,200.5", "A-1042", "1990", "阿司匹林"]
    assert missing(source, output, separators=True) == ["A-1042", "1990"]


def test_what_is_missing_is_a_value():
    source = "twelve doses of .5 mg at -5, for €19 million, one of them on the 3rd"
    assert missing(source, "12 doses of 0.5mg at minus five, for 19,000,000 euros on May 3") == []
    output = "thirteen doses of 5 mg at 5, for $19 million"
    assert missing(source, output) == ["twelve", ".5", "-5", "€19 million", "3rd"]


def test_a_time_on_the_other_clock_is_not_missing():
    source = "4 cats from 4 pm to 7:45 pm"
    assert missing(source, "4 Katzen von 16 bis 19.45 Uhr", separators=True) == []
    assert missing("19.45 Uhr", "7:45 pm", separators=True) == []
    assert missing(source, "Katzen von 16.00 Uhr bis 18.45 Uhr", separators=True) == ["4", "7:45 pm"]
    assert missing("4 pm", "16.00 Uhr") == ["4 pm"]


def test_the_report_counts_invented_numbers():
    outputs, sources = ["198, 35 and 198", "１９８７年 2.200,5", ""], ["1987 3.5", "1987 2,200.5", "7"]
    assert metrics.report(outputs, outputs, sources, resamples=1)["invented_numbers"] == 3
    assert "invented_numbers" not in metrics.report(outputs, outputs, resamples=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: VerbatimLogitsProcessor(t, [[4, 5]]), "as strings"),
        (lambda t: VerbatimLogitsProcessor(t, "a", terms="cat"), "not the one string 'cat'"),
        (lambda t: VerbatimLogitsProcessor(t, "a", terms=["cat", None]), "Term 2 is None"),
        (lambda t: VerbatimLogitsProcessor(t, ["a", "b"], source_oovs=["[]"]), "2 sources and 1 OOV maps"),
        (lambda t: VerbatimLogitsProcessor(t, ["a", "b"]).finish(["a", "b", "c"]), "2 sources, and got 3 rows"),
        (lambda t: VerbatimLogitsProcessor(t, "a").finish("a"), "not one string"),
    ],
)
def test_bad_arguments(pipe, call, message):
    with pytest.raises(ValueError, match=message):
        call(pipe.tokenizer)


@pytest.fixture(scope="module")
def folder(pipe, tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    pipe.save_pretrained(path)
    return str(path)


def test_the_command_reports_what_is_missing(folder, tmp_path, capsys):
    (tmp_path / "terms.txt").write_text("Cat \r\n\r\n京都\r\n", encoding="utf-16")
    common = ["generate", "--model", folder, "--json", "--max-new-tokens", "1", "a cat in 京都, 1987", ""]
    cli.main([*common, "--verbatim-terms", str(tmp_path / "terms.txt")])
    first, empty = map(json.loads, capsys.readouterr().out.splitlines())
    lacking = [item for item in ("1987", "Cat", "京都") if item.lower() not in first["generated_text"]]
    assert (first["missing"], empty["missing"]) == (lacking, [])
    cli.main(common)
    assert "missing" not in capsys.readouterr().out


def test_evaluate_counts_with_and_without_the_guard(folder, tmp_path, capsys):
    path = tmp_path / "pairs.jsonl"
    path.write_text("".join(json.dumps({"source": source, "target": "a"}) + "\n" for source in SOURCES))
    counts = []
    for flags in [], ["--verbatim"]:
        sampling = ["--do-sample", "--temperature", "9", "--top-k", "0", "--seed", "0", "--min-new-tokens", "30"]
        cli.main(["evaluate", "--model", folder, "--input", str(path), "--max-new-tokens", "30", *sampling, *flags])
        counts.append(json.loads(capsys.readouterr().out)["invented_numbers"])
    assert counts[0] > 0 == counts[1]


@pytest.mark.parametrize(
    ("name", "message"),
    [("none.txt", "does not exist"), ("blank.txt", "has no terms"), ("terms.csv", "is a table"), ("gbk.txt", "UTF-8")],
)
def test_bad_terms_files(tmp_path, capsys, name, message):
    (tmp_path / "blank.txt").write_text(" \n")
    (tmp_path / "gbk.txt").write_text("阿司匹林\r\n布洛芬\r\n肝素", encoding="gbk")
    with pytest.raises(SystemExit):
        cli.main(["generate", "--model", "unread", "a", "--verbatim-terms", str(tmp_path / name)])
    assert message in capsys.readouterr().err


@pytest.mark.pretrained
def test_a_translation_keeps_its_values():
    model, tokenizer = add_copy_head("google-t5/t5-small")
    translate = pipeline("pointer-generator", model=model, tokenizer=tokenizer, prefix="translate English to German: ")
    source = "Order A-1042 weighs 2,200.5 kg."
    (same,), (changed,) = translate(source, verbatim=True), translate(source, verbatim_separators=True)
    assert numbers(same["generated_text"]) == {"1042", "2,200.5"}
    assert numbers(changed["generated_text"]) in ({"1042", "2.200,5"}, {"1042", "2,200.5"})
    assert "16.00 Uhr" in translate("We meet at 4 pm.", verbatim_separators=True)[0]["generated_text"]


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"do_sample": True}])
def test_a_decoder_only_model_with_padded_prompts(options):
    tokenizer = tiny.unigram_tokenizer("$A")
    config = GPT2Config(vocab_size=len(tokenizer), n_embd=16, n_layer=1, n_head=2, bos_token_id=3, eos_token_id=1)
    model, sources = GPT2LMHeadModel(config).eval(), SOURCES[:2]
    prompts = [f"in 55 cat: {source}:" for source in sources]
    batch = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")

    def written(*guards):
        processors = [LikesDigits(tokenizer), *guards]
        ids = model.generate(**batch, logits_processor=processors, max_new_tokens=12, pad_token_id=0, **options)
        return tokenizer.batch_decode(ids[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)

    guard = VerbatimLogitsProcessor(tokenizer, sources)
    assert numbers(written()[1])
    # Only the last value can have been cut short.
    first, second = written(guard)
    assert numbers(first.rstrip("0123456789.,-")) <= numbers(sources[0])
    assert numbers(guard.finish([first, second])[0]) <= numbers(sources[0])
    assert not numbers(second)
