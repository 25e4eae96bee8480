import pytest

from pgn_hf.text.loops import loop_start


@pytest.mark.parametrize(
    ("before", "loop"),
    [
        ("He is a sailor and ", "a sailor and " * 4),
        ("The mayor said that the old bridge will close. ", "The mayor said that the old bridge will close."),
        ("公司的销售", "公司的销售" * 3),
        ("It was ha", "ha" * 20),
    ],
)
def test_a_loop_starts_at_its_first_repeat(before, loop):
    assert loop_start(before + loop, "Some source.") == len(before)
    assert loop_start(before + loop, before + loop) is None


def test_ordinary_repeats_are_no_loop():
    assert loop_start("One of the men saw one of the dogs bite one of the cats for $1,000,000,000.", "") is None
