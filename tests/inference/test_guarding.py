"""What the guards do to a draft that breaks their rules."""

import pytest
from transformers import pipeline

pytestmark = [pytest.mark.pretrained, pytest.mark.filterwarnings(r"ignore:\d+ of \d+ ")]
PHONES = (
    "The phone maker shipped fewer handsets in the quarter, and its margin slipped to 31%. "
    "It will pay a dividend of 24 cents."
)
STRIKER = (
    "The striker has signed a new contract with the club. He scored 17 goals in 38 games last season after joining "
    "from Halmstad. Manager Piet Oosterhuis said he was delighted."
)


@pytest.fixture(scope="module")
def generate():
    return pipeline(
        "pointer-generator", model="google/flan-t5-small", prefix="summarize: ", notes=True, max_new_tokens=40
    )


def kinds(result):
    return [note["kind"] for note in result["notes"]]


@pytest.mark.parametrize(
    ("source", "guard", "invented", "forced"),
    [(PHONES, "verbatim", "bn", "24"), (STRIKER, "guard_names", "League", "Oosterhuis")],
)
def test_an_invention_is_not_swapped_for_something_else_of_the_sources(generate, source, guard, invented, forced):
    assert invented in generate(source)[0]["generated_text"]
    (result,) = generate(source, **{guard: True}, trace=True)
    assert invented not in result["generated_text"]
    assert forced not in result["generated_text"]
    assert kinds(result) in (["rewritten"], ["left_out"])
    assert invented in result["notes"][0]["message"]


def test_a_value_comes_in_where_the_pointer_rests_on_it(generate):
    source = "Prices rose 14% in March, the ministry said, while wages grew 3% over the same period."
    wrong = generate.tokenizer("rose 15", add_special_tokens=False)["input_ids"]
    (result,) = generate(source, verbatim=True, sequence_bias=[[wrong, 20.0]])
    assert "rose 15" in result["notes"][0]["message"]
    assert "Prices rose 14%" in result["generated_text"]
    assert kinds(result) == ["rewritten"]


def test_each_sequence_is_guarded_and_those_that_break_no_rule_stay(generate):
    options = {"num_beams": 3, "num_return_sequences": 3}
    for source in PHONES, "A man was hurt when his car hit a tree last night. He was taken to hospital.":
        for free, guarded in zip(generate(source, **options), generate(source, verbatim=True, **options), strict=True):
            assert "bn" not in guarded["generated_text"]
            assert (free["generated_text"] == guarded["generated_text"]) == (kinds(free) == kinds(guarded))
