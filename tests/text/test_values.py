import random

import pytest

from pgn_hf.text.values import read_values

ENGLISH, GERMAN = "The price of all that is in the box: {}", "Das ist der Preis, und er ist nicht hoch: {}"


def last(text, kind):
    value = read_values(text, kind)[-1]
    return text[slice(*value.span)], value.readings[0] if value.readings else None, bool(value.doubt)


@pytest.mark.parametrize(
    ("frame", "written", "span", "value", "is_noted"),
    [
        (ENGLISH, "1.250,00 €", "1.250,00", 1250, False),
        (ENGLISH, "$1,250", "1,250", 1250, False),
        (ENGLISH, "1.250", "1.250", 1.25, True),
        (GERMAN, "1.250", "1.250", 1250, True),
        (GERMAN, "9,50 oder 1.250", "1.250", 1250, False),
        (GERMAN, "um 10.30 1.250", "1.250", 1.25, True),
        (ENGLISH, "-$5", "-$5", -5, False),
        (ENGLISH, "RM9.00", "9.00", 9, False),
        (ENGLISH, "$2.5 million", "2.5 million", 2_500_000, False),
        (ENGLISH, "5m", "5", 5, True),
        (ENGLISH, "10-20", "20", 20, False),
        (ENGLISH, "(1,250.00)", "1,250.00", 1250, True),
        (ENGLISH, "1'250.00", "1'250.00", 1250, False),
        (GERMAN, "1.250,- €", "1.250", 1250, False),
        (GERMAN, "Stuhl\t2\t450,00", "450,00", 450, False),
        (GERMAN, "Seite 1\n450,00", "450,00", 450, False),
        (GERMAN, "Rabatt\t1\t-50,00", "-50,00", -50, False),
        (GERMAN, "Rabatt  1   -50", "-50", -50, False),
        (GERMAN, "Rabatt;-50,00", "-50,00", -50, False),
        (GERMAN, "Rabatt 1 -50,00", "-50,00", -50, True),
        (GERMAN, "Rabatt - 50,00", "50,00", 50, True),
        (GERMAN, "12 TEUR", "12 TEUR", 12_000, False),
        (ENGLISH, "2019 -2021", "2021", 2021, True),
        (ENGLISH, "5\nmillion", "5\nmillion", 5_000_000, False),
        (ENGLISH, "$50-60k", "60k", 60_000, False),
        (ENGLISH, "$20 T-shirt", "20", 20, True),
        (ENGLISH, "$4.99 T", "4.99", 4.99, True),
        (ENGLISH, "$5 M", "5 M", 5_000_000, False),
        ("这个房子的价格是{}", "壹仟贰佰伍拾元陆角柒分", "壹仟贰佰伍拾元陆角柒分", 1250.67, False),
        ("这个房子的价格是{}", "12元零5分", "12元零5分", 12.05, False),
        ("这个房子的价格是{}", "12万3456.78元", "12万3456.78", 123_456.78, False),
        ("这个房子的价格是{}", "10元5分钟", "5", 5, False),
        (ENGLISH, "12345678901234567891", "12345678901234567891", 12345678901234567891, False),
        ("这个房子的价格是{}", "5万元", "5万", 50_000, False),
        ("这个房子的价格是{}", "三点五万", "三点五万", 35_000, False),
    ],
)
def test_a_number_is_right_or_has_a_doubt(frame, written, span, value, is_noted):
    assert last(frame.format(written), "number") == (span, value, is_noted)


def test_a_region_chooses_a_dates_order_and_a_month_with_a_count_is_no_date():
    firsts = [read_values("03/04/2020", "date", language)[0].readings[0] for language in ("en", "en-GB")]
    assert firsts == ["2020-03-04", "2020-04-03"]
    assert not read_values("2020年3月一共来了人，2020年3月15名", "date")


@pytest.mark.parametrize("kind", ["number", "integer", "date"])
def test_any_text_has_values_in_order_that_are_read_or_have_a_doubt(kind):
    parts = [*"015.,-'\t\n  $kT元角分万年月日两参○", "12", "000", "2020", "民国", " TEUR", " M", " Mrz"]
    for seed in range(300):
        text = "".join(random.Random(seed).choices(parts, k=30))
        values = read_values(text, kind, "de")
        assert [each.span[0] for each in values] == sorted(each.span[0] for each in values), text
        assert all(text[slice(*each.span)].strip() and (each.readings or each.doubt) for each in values), text


def test_an_integer_is_never_rounded():
    assert last(ENGLISH.format("2.5"), "integer") == ("2.5", None, True)
    assert last(ENGLISH.format("1.250"), "integer") == ("1.250", 1250, True)


@pytest.mark.parametrize(
    ("frame", "written", "value", "is_noted"),
    [
        (ENGLISH, "03/04/2020", "2020-03-04", True),
        (GERMAN, "03/04/2020", "2020-04-03", True),
        (GERMAN, "03.04.20", "2020-04-03", False),
        ("On 25/12/2018 and on {}", "03/04/18", "2018-04-03", False),
        ("Item 3\n{} 10:30", "March 4th, 2020", "2020-03-04", False),
        (GERMAN, "4. MÄRZ 2020", "2020-03-04", False),
        (ENGLISH, "04-Mar-98", "1998-03-04", False),
        ("{}T10:00", "2020-03-04", "2020-03-04", False),
        ("于{}签订", "二〇二〇年十二月二十四日", "2020-12-24", False),
        ("于{}签订", "2020年3月4日", "2020-03-04", False),
        ("1.{}14时开会", "2020年3月4日", "2020-03-04", False),
        ("于{}签订", "二○二○年元月四日", "2020-01-04", False),
        ("于{}签订", "民國99年3月4日", "2010-03-04", False),
        ("7,{},9", "04.03.2020", "2020-03-04", False),
        (GERMAN, "04. Mrz. 2020", "2020-03-04", False),
        ("On {} 10 people came", "3 March", None, True),
        (ENGLISH, "31/02/2020", None, True),
    ],
)
def test_a_date_is_right_or_has_a_doubt(frame, written, value, is_noted):
    assert last(frame.format(written), "date") == (written, value, is_noted)
