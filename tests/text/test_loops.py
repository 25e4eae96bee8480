import pytest

from pgn_hf.text.loops import loop_start


@pytest.mark.parametrize(
    ("before", "loop"),
    [
        ("He is a sailor and ", "a sailor and " * 4),
        ("The mayor said that the old bridge will close. ", "The mayor said that the old bridge will close."),
        ("公司的销售", "公司的销售" * 3),
        ("It was ha", "ha" * 20),
        ("It was ", "-" * 20),
        ("He came, ", ", " * 20),
        ("1. **No pets are allowed in the flat.**\n2. **No smoking.**\n", "3. **No pets are allowed in the flat.**"),
        ("He said “the old bridge will close in the spring” and ", "“the old bridge will close in the spring”"),
    ],
)
def test_a_loop_starts_at_its_first_repeat(before, loop):
    assert loop_start(before + loop, "Some source.") == len(before)
    assert loop_start(before + loop, before + loop) is None


@pytest.mark.parametrize(
    "text",
    [
        "One of the men saw one of the dogs bite one of the cats for $1,000,000,000.",
        "- **Rent**: 950\n- **Pets**: no\n- **Repairs**: landlord\n- **Keys**: two",
        "**1. No pets.**\n**2. No smoking.**\n**3. Two keys.**\n**4. Quiet at night.**",
        "| a | b | c | d |\n|---|---|---|------------|\n| 1 | 2 | 3 | 4 |",
        "Rules\n==============\n\n一、**租金**：950\n二、**宠物**：无\n三、**钥匙**：两把\n四、**维修**：房东",
    ],
)
def test_ordinary_repeats_and_layout_are_no_loop(text):
    assert loop_start(text, "") is None
