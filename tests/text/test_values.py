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
        (ENGLISH, "1'250.00", "250.00", 250, True),
        (ENGLISH, "12345678901234567891", "12345678901234567891", 12345678901234567891, False),
        ("这个房子的价格是{}", "5万元", "5万", 50_000, False),
        ("这个房子的价格是{}", "三点五万", "三点五万", 35_000, False),
    ],
)
def test_a_number_is_right_or_has_a_doubt(frame, written, span, value, is_noted):
    assert last(frame.format(written), "number") == (span, value, is_noted)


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
        ("On {} 10 people came", "3 March", None, True),
        (ENGLISH, "31/02/2020", None, True),
    ],
)
def test_a_date_is_right_or_has_a_doubt(frame, written, value, is_noted):
    assert last(frame.format(written), "date") == (written, value, is_noted)
