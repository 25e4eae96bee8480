from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from unicode_rbnf import RbnfEngine

from pgn_hf.text.numbers import read_numbers


def claims(text, language=None):
    return {
        each.text: max(each.amounts, key=lambda value: (-abs(value), value))
        for each in read_numbers(text, language)
        if each.certain
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("take .5 mg, see p.5", {".5": 0.5, "5": 5}),
        (
            "-5, (−6), -.5, -$7, $-8, minus nine",
            {"-5": -5, "−6": -6, "-.5": -0.5, "-$7": -7, "-8": -8, "minus nine": -9},
        ),
        ("2019-2020, 5 -10, 8%-9%, A-7", {each: int(each) for each in ("2019", "2020", "5", "10", "8", "9", "7")}),
        ("5 million, 5,000,000, $5bn, £2m", {"5 million": 5e6, "5,000,000": 5e6, "5bn": 5e9, "2m": 2e6}),
        ("Twenty-five of the two hundred and six", {"Twenty-five": 25, "two hundred and six": 206}),
        ("between one hundred and two hundred", {"one hundred": 100, "two hundred": 200}),
        ("half a million, two and a half, two dozen", {"half a million": 5e5, "two and a half": 2.5, "two dozen": 24}),
        (
            "two point five million in nineteen eighty-seven",
            {"two point five million": 25e5, "nineteen eighty-seven": 1987},
        ),
        ("one of them, a second, a third party, hundreds, often, tennis, once", {}),
        ("one mile, twenty seconds, the fifth", {"one": 1, "twenty": 20, "fifth": 5}),
        ("一万二千人，3.5亿，百分之八，1万2千", {"一万二千": 12000, "3.5亿": 3.5e8, "八": 8, "1万2千": 12000}),
        (
            "一万二，一百零五，两万亿，二〇二五年，三人",
            {"一万二": 12000, "一百零五": 105, "两万亿": 2e12, "二〇二五": 2025, "三": 3},
        ),
        ("零下5度，2019年-2020年，十五", {"零下5": -5, "2019": 2019, "2020": 2020, "十五": 15}),
        ("四川的一些人十分小心，万一，千万不要", {}),
        ("zweihundertdreiundvierzig, 5 Milliarden", {"zweihundertdreiundvierzig": 243, "5 Milliarden": 5e9}),
        ("quatre-vingt-dix mille", {"quatre-vingt-dix mille": 90000}),
        ("Non sono più di dodici, ma anche per questo", {"dodici": 12}),
        ("Das ist mehr als 1 Billion, sagt er", {"1 Billion": 1e12}),
        ("1/2, 1 3/4, 2½, -1/8, 3/10 mile", {"1/2": 0.5, "1 3/4": 1.75, "2½": 2.5, "-1/8": -0.125, "3/10": 0.3}),
        ("8/10, 24/7, 1/2/2020", {each: int(each) for each in ("8", "10", "24", "7", "1", "2", "2020")}),
        ("1e-5, 2.5E+3, 3 × 10⁻², 10^6", {"1e-5": 1e-5, "2.5E+3": 2500, "3 × 10⁻²": 0.03, "10^6": 1e6}),
        ("1,00,000", {"1,00,000": 1e5}),
        ("deux mille cent", {"deux mille cent": 2100}),
        ("北京1987", {"1987": 1987}),
        ("cent vingt", {"cent vingt": 120}),
        ("the first half of 1922 T. S. Eliot", {"1922": 1922}),
        ("九百十七", {"九百十七": 917}),
        ("one hundred one thousand", {"one hundred one thousand": 101000}),
    ],
)
def test_values_with_no_language_given(text, expected):
    assert claims(text) == {written: Decimal(str(value)) for written, value in expected.items()}


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("8%, 8 per cent, 8 percentage points", ["%", "per cent", "percentage points"]),
        ("7 B12, 2019 US$5, 5ft10", [None, None, None, "US$", "ft", None]),
        ("€19 million, in 2019 $5, 5 € 10 €, USD 3", ["€", None, "$", "€", "€", "USD"]),
        ("5 in 2019, 5 Indian soldiers, a 5-year plan, it was 5. Miles away", [None, None, None, "year", None]),
    ],
)
def test_units(text, units):
    found = [each.unit for each in read_numbers(text, "en")]
    assert [unit.text if unit and unit.certain else None for unit in found] == units


def test_a_dash_after_a_number_may_be_a_minus():
    assert [sorted(each.amounts) for each in read_numbers("bis 2022 -0,5 %", "de")] == [[2022], [-0.5, 0.5]]


@given(st.integers(2, 10**10), st.sampled_from(["en", "de", "fr", "es", "ru", "zh", "ja"]))
def test_any_number_in_words_is_read_back(number, language):
    text = RbnfEngine.for_language(language).format_number(number).text
    assert [each.amounts for each in read_numbers(text, language)] == [[number]], text
