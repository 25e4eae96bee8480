from random import Random

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from pgn_hf.training.swaps import Swapper, shared_words, words_of

ALL = slice(None)


def swapped(source, target, sources=(), read=ALL, times=200):
    swapper = Swapper(sources)
    return [swapper.swap(source, target, read, Random(seed)) for seed in range(times)]


@pytest.mark.parametrize(
    ("source", "target", "shared"),
    [
        ("born in oslo, not osloer", "oslo osl", ["oslo"]),
        ("order AB-1234 of 2019", "AB-1234, 201", ["AB", "1234"]),
        ("他在北京大学用iPhone。", "北京大楼的iPhone。", ["iPhone", "北京", "京大"]),
        ("वह दिल्ली में है", "दिल्ली दिल", ["दिल्ली"]),
        ("a, b", "a, c", []),
    ],
)
def test_shared_words_need_no_capitals_or_spaces(source, target, shared):
    assert shared_words(source, target) == shared


@pytest.mark.parametrize(
    ("source", "target", "word"),
    [("{0} met osloer, {0}.", "to {0}", "oslo"), ("他在{0}住，{0}好", "去{0}了", "北京"), ("码{0}。", "#{0}", "X17b")],
)
def test_each_occurrence_on_both_sides_gets_one_new_spelling(source, target, word):
    before, after = target.split("{0}")
    spellings = set()
    for new_source, new_target in swapped(source.format(word), target.format(word)):
        spellings.add(new := new_target.removeprefix(before).removesuffix(after))
        assert (new_source, new_target) == (source.format(new), target.format(new))
    assert len(spellings - {word}) > 190


def test_spellings_are_plain_accented_and_of_other_scripts_and_codes_keep_their_shape():
    names = [target for _, target in swapped("in Oslo", "Oslo")]
    for pattern in "[A-Z][a-z]+", r"(?=.*[^A-Za-z])\p{Lu}\p{Latin}+", r"\p{Han}+":
        assert sum(bool(regex.fullmatch(pattern, name)) for name in names) > 30
    assert all(regex.fullmatch(r"[A-Z]\d\d[a-z]", code) for _, code in swapped("see X17b", "X17b"))


def test_plain_spellings_are_in_the_letters_of_the_data():
    sources = [f"город{letter}{other} на реке" for letter in "абвгдежзик" for other in "лмнопрстуф"]
    names = [target for _, target in swapped("в Омске", "Омске", sources * 2)]
    assert sum(map(bool, map(regex.compile(r"\p{Cyrillic}").search, names))) > 130


@pytest.mark.parametrize(("count", "fewest", "most"), [(10, 200, 200), (55, 20, 60), (102, 0, 0)])
def test_commoner_words_are_swapped_less_and_the_commonest_never(count, fewest, most):
    sources = ["in Oslo"] * count + ["in Bern"] * (500 - count)
    targets = [target.split() for _, target in swapped("in Oslo", "in Oslo", sources)]
    assert {first for first, _ in targets} == {"in"}
    assert fewest <= sum(last != "Oslo" for _, last in targets) <= most


@pytest.mark.parametrize(
    ("other", "word", "fewest", "most"),
    [("In Bern", "town", 5, 40), ("in bern", "town", 200, 200), ("在北京", "town", 200, 200)]
    + [("In Bern", word, 200, 200) for word in ("Oslo", "iPhone", "x17b", "京都")],
)
def test_lower_case_words_are_swapped_less_only_in_data_with_capitals(other, word, fewest, most):
    assert fewest <= sum(target != word for _, target in swapped(word, word, [other] * 10)) <= most


@pytest.mark.parametrize(
    ("number", "pattern"),
    [("1963", "19[0-9]{2}"), ("1200km", "12[0-9]{2}km"), ("٢٠١٩", "٢٠[٠-٩]{2}"), ("２０１９", "２０[０-９]{2}")],
)
def test_a_number_keeps_its_size_unit_and_script(number, pattern):
    numbers = {new for _, new in swapped(f"at {number}", number)}
    assert len(numbers) > 70
    assert all(regex.fullmatch(pattern, new) for new in numbers)


def test_a_new_number_is_none_that_the_source_has():
    assert {target for _, target in swapped("gate 12 no 15", "15")} == {f"1{digit}" for digit in "013456789"}
    decoys = {Swapper([]).add_decoy("12 13 15", "15", ["12"], Random(seed))[:2] for seed in range(200)}
    assert decoys == {f"1{digit}" for digit in "01246789"}


def test_a_word_stays_if_the_target_has_another_form_of_it():
    pair = "Berlin, the Wall", "Berlin, die Berliner Mauer"
    assert set(swapped(*pair)) == {pair}
    assert Swapper([]).add_decoy("an Argentine", "Argentinian", ["Argentine"], Random(0)) == "an Argentine"


@pytest.mark.parametrize(
    "text", ["राम ने दिल्ली देखी और मुंबई गया", "زار محمد مدينة القاهرة", "서울에서 부산까지 기차로 갔다"]
)
def test_scripts_without_case_get_spellings_of_their_own_letters(text):
    word, sources = text.split()[0], [" ".join(a + b for a in text.split() for b in text.split())]
    names = [target for _, target in swapped(word, word, sources)]
    assert sum(set(name) <= set(text) for name in names) > 30
    assert not any(regex.match(r"\p{M}", name) for name in names)


def test_plain_spellings_are_mostly_runs_from_the_words_of_the_data():
    sources = ["thequickbrownfox jumpsoverlazydogs"]
    names = [target.lower() for _, target in swapped("Oslo", "Oslo", sources) if target.isascii()]
    assert 0.25 < sum(name[:4] in sources[0] for name in names) / len(names) < 0.75


def test_only_words_that_are_read_are_swapped():
    assert {target.split()[1] for _, target in swapped("Oslo Bern", "Oslo Bern", read=slice(0, 7))} == {"Bern"}


TEXT = st.text("ab1 北京大,é\u0301", max_size=20)


@given(TEXT, TEXT, st.integers())
def test_both_sides_change_or_neither_and_equal_sides_stay_equal(source, target, seed):
    swapper = Swapper([source])
    new_source, new_target = swapper.swap(source, target, ALL, Random(seed))
    assert (new_source == source) == (new_target == target)
    assert len(set(swapper.swap(source, source, ALL, Random(seed)))) == 1


@given(TEXT, TEXT, st.integers())
def test_a_decoy_takes_no_word_that_the_target_needs(source, target, seed):
    with_decoy = Swapper([]).add_decoy(source, target, words_of(source), Random(seed))
    assert shared_words(with_decoy, target) == shared_words(source, target)
