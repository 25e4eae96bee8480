import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgn_hf.notes import note
from pgn_hf.text import number_changes


def changes(*arguments):
    return [note(each.kind, each.message, each.span) for each in number_changes.changes(*arguments)]


NUMBER, UNIT = "number_changed", "unit_changed"
# English, the other language, the translations that agree, and those that don't.
NUMBERS = [
    ("at 4 pm.", "de", ["16.00 Uhr", "16 Uhr", "16:00", "4 Uhr nachmittags", "4 Uhr am Nachmittag"], ["4 Uhr", "4:00"]),
    ("at 4 p.m.", "fr", ["16 h 00", "16h", "16 heures", "4 heures de l'après-midi"], ["4 h", "16 h 30"]),
    ("at 4PM", "zh", ["下午4点", "16点", "下午四点", "１６：００"], ["上午4点", "下午4点半", "4点"]),
    ("7:45 pm", "de", ["19.45 Uhr", "19:45", "19 Uhr 45", "7.45 Uhr abends"], ["7:45 Uhr", "19.54 Uhr"]),
    ("7:05 pm", "zh", ["晚上7点5分", "晚上7:05"], ["早上7点5分"]),
    ("12 pm on Monday", "de", ["12 Uhr am Montag", "12 Uhr mittags"], ["0 Uhr"]),
    ("12:30 am", "de", ["0.30 Uhr", "00:30"], ["12.30 Uhr"]),
    ("11 o'clock at night", "de", ["23 Uhr", "11 Uhr nachts"], ["11 Uhr"]),
    ("4 to 5 pm", "de", ["16 bis 17 Uhr", "16-17 Uhr"], ["15 bis 17 Uhr"]),
    ("at noon", "de", ["um 12 Uhr"], ["um 11 Uhr"]),
    ("2 h 30 min", "de", ["2 Stunden 30 Minuten"], ["2 Stunden 20 Minuten"]),
    ("take .5 mg", "de", ["0,5 mg"], ["5 mg"]),
    ("3 days", "ru", ["3 дня", "три дня"], ["4 дня"]),
    ("2,200.5", "de", ["2.200,5", "2 200,5", "2\u202f200,50", "2200,5"], ["2.200", "22.005", "220,05"]),
    ("1,500", "de", ["1.500", "1500"], ["1,500", "1,5"]),
    ("version 2.5", "de", ["Version 2.5"], ["Version 25"]),
    ("it is -5", "de", ["es sind −5", "es sind minus fünf"], ["es sind 5"]),
    ("03/11/2025", "de", ["03.11.2025", "11.03.2025", "3. November 2025", "2025-11-03", "3.11.25"], ["03.11.2010"]),
    ("3 November 2025", "de", ["3. Nov. 2025", "03.11.2025"], ["3. Dezember 2025", "11. März 2025", "3. 2025"]),
    ("November 3rd, 2025", "zh", ["2025年11月3日", "2025年十一月三日"], ["2025年12月3日"]),
    ("-EUR 35 since december 2018", "fr", ["-35 EUR depuis décembre 2018"], ["-35 EUR depuis mai 2018"]),
    ("in March", "de", ["im März", "im Frühling"], ["im Mai"]),
    ("Article 5 may apply", "de", ["Artikel 5 kann gelten"], ["Artikel 6 kann gelten"]),
    ("the 1990s", "de", ["die 1990er"], ["die 1980er"]),
    ("the 3rd", "de", ["der 3.", "der dritte"], ["der 4.", "der vierte"]),
    ("5 million", "de", ["5 Millionen", "5 Mio.", "5.000.000", "fünf Millionen"], ["5 Milliarden", "5"]),
    ("5 million", "zh", ["500万", "五百万"], ["5万", "500"]),
    ("1 billion", "de", ["1 Milliarde", "1 Mrd."], ["1 Billion"]),
    ("5 to 6 million", "zh", ["500万到600万"], ["50万到600万"]),
    ("2 cats", "de", ["zwei Katzen"], ["drei Katzen", "Katzen", "2 Katzen und 9 Hunde"]),
    ("a hundred cats, a million", "de", ["100 Katzen, 1 Million"], ["200 Katzen, 1 Million"]),
    ("10 of 10", "de", ["10 von 10"], ["10"]),
    ("a 10-year plan", "de", ["ein Zehnjahresplan"], ["ein Fünfjahresplan"]),
    ("2/3 of it", "de", ["2/3 davon", "⅔ davon", "zwei Drittel davon"], ["3/2 davon", "3 davon"]),
    ("1 1/2 cups", "de", ["1,5 Tassen", "1½ Tassen"], ["1/2 Tassen", "2 Tassen"]),
    ("a rate of 1e-5", "de", ["eine Rate von 0,00001"], ["eine Rate von 1e5"]),
    ("CO₂", "de", ["CO2"], ["CO3"]),
    ("X1 500 X2:X10", "de", ["X10:X2 500 X1"], ["X10:X2 X1"]),
    ("X1 has 1", "de", ["1 hat X1"], ["X1 hat"]),
]
UNITS = [
    (
        "40 feet deep",
        "de",
        ["40 Fuß tief", "40 ft tief", "40 feet tief", "40 tief"],
        ["40 Meter tief", "40 m", "40 kg"],
    ),
    ("after 3 miles", "de", ["nach 3 Meilen"], ["nach 3 km", "nach 3 Kilometern", "nach drei Kilometern"]),
    ("distance in miles", "de", ["Entfernung in Meilen"], ["Entfernung in Kilometern"]),
    ("$5", "de", ["5 $", "5 Dollar", "5 US-Dollar", "5 USD"], ["5 Euro", "5 €", "EUR 5"]),
    ("$5 million", "fr", ["5 millions de dollars"], ["5 millions d’euros"]),
    ("5 pounds", "de", ["5 Pfund", "5 £", "5 lb"], ["5 Kilogramm", "5 Euro"]),
    ("70°F", "de", ["70 °F", "70 Grad Fahrenheit", "70 Grad"], ["70 °C", "70 Grad Celsius"]),
    ("70 °F and $5", "zh", ["70华氏度和5美元"], ["70℃和5美元", "70°F和5欧元"]),
    ("1,200 miles", "fr", ["1 200 milles", "1 200 miles"], ["1 200 km"]),
    ("5 percentage points", "de", ["5 Prozentpunkte"], ["5 Prozent", "5 %"]),
    ("5 percentage points", "zh", ["5个百分点"], ["5%"]),
    ("5 km", "zh", ["5公里", "5千米"], ["5英里"]),
    ("5 kg and 3 g", "de", ["3 g und 5 kg"], ["5 g und 3 kg"]),
    ("60 mph", "de", ["60 Meilen pro Stunde"], ["60 km/h"]),
    ("5 tons in 2 days", "de", ["5 Tonnen in 2 Tagen"], ["5 Tonnen in 2 Wochen"]),
    ("10 feet by 20 feet", "de", ["10 mal 20 Fuß"], ["10 Fuß mal 20 Meter"]),
]


@pytest.mark.parametrize(
    ("kind", "english", "language", "right", "wrong"),
    [*((NUMBER, *row) for row in NUMBERS), *((UNIT, *row) for row in UNITS)],
)
def test_values_are_compared_in_both_directions(kind, english, language, right, wrong):
    expected = {text: set() for text in right} | {text: {kind} for text in wrong}
    assert {text: {each["kind"] for each in changes(english, text, "en", language)} for text in expected} == expected
    assert {text: {each["kind"] for each in changes(text, english, language, "en")} for text in expected} == expected


def test_a_note_names_both_values_and_its_place():
    assert changes("At 4 pm it is 40 feet, not 7.", "Um 4 Uhr sind es 40 Meter.", "en", "de") == [
        {"kind": NUMBER, "message": "The source has '4 pm', and the output '4 Uhr'.", "span": [3, 8]},
        {"kind": NUMBER, "message": "The output lacks the source's '7'.", "span": None},
        {"kind": UNIT, "message": "The source has 'feet', and the output 'Meter'.", "span": [20, 25]},
    ]
    assert "'4 in the afternoon'" in changes("4 in the afternoon", "4 Uhr", "en", "de")[0]["message"]
    assert changes("cats", "9 Katzen", "en", "de") == [
        {"kind": NUMBER, "message": "The output has '9', which the source lacks.", "span": [0, 1]}
    ]


@pytest.mark.parametrize("language", [None, "de_DE", "de-AT", "deu_Latn", "no such language"])
def test_other_ways_to_give_a_language(language):
    source = "two lakes, 2,200 feet, 4 pm"
    assert changes(source, "2 Seen, 2.200 Fuß, 4 Uhr nachmittags", None, language) == []
    assert [each["kind"] for each in changes(source, "2.200 Meter, 4 Uhr", None, language)] == [NUMBER, UNIT]


PARTS = st.sampled_from([*"0145.,:-/ $%²½８٣点万İ\n", "12", "000", " pm", " Uhr", " May ", " km", " million", "X1"])


@given(st.lists(PARTS).map("".join), st.lists(PARTS).map("".join), st.sampled_from(["en", "de", "zh"]))
def test_a_text_agrees_with_itself_and_spans_lie_in_the_output(source, output, language):
    assert changes(source, source, language, language) == []
    for each in changes(source, output, "en", language):
        assert each["span"] is None or repr(output[slice(*each["span"])]) in each["message"]


@pytest.mark.parametrize(
    ("english", "right", "wrong"),
    [
        ("40 feet", ["12 Meter", "12,2 m", "zwölf Meter"], ["13 Meter", "12 km", "12 Fuß"]),
        ("3 miles", ["5 km", "4,8 Kilometer"], ["6 km"]),
        ("70 °F", ["21 °C"], ["25 °C"]),
        ("two weeks", ["14 Tage"], ["10 Tage", "drei Wochen"]),
        ("60 mph", ["97 km/h"], ["80 km/h"]),
        ("6 months", ["26 Wochen"], ["1 Jahr"]),
        ("$5", [], ["4,60 Euro"]),
    ],
)
def test_a_correct_conversion_is_no_change(english, right, wrong):
    assert [text for text in right + wrong if not changes(english, text, "en", "de")] == right


@pytest.mark.parametrize(
    ("source", "right", "wrong"),
    [
        (".5 mg", ["0.5 mg", "0,5 Milligramm", "500 mcg"], ["5 g", "5 mg", ".5 g"]),
        ("5 mg", ["5mg", "five milligrams", "5"], ["5 g", "5 ml", ".5 mg", "one milligram"]),
        ("-5", ["−5", "minus five", "零下5度"], ["5"]),
        ("2019-2020", ["2020", "2019 to 2020"], ["-2020"]),
        ("5 million", ["5,000,000", "five million", "500万", "5 Mio."], ["5 billion", "5", "5万"]),
        ("twelve", ["12", "a dozen", "十二", "one of them"], ["thirteen", "13", "twelve hundred"]),
        ("8% of 10 stores", ["8 percent", "百分之八", "ten"], ["10%", "$10", "8 kg"]),
        ("收入350万元", ["三百五十万元", "3500000元"], ["351万", "350亿元"]),
        ("增长了8%", ["百分之八"], ["8倍"]),
        ("3 times, 5倍", ["3倍", "5 times"], ["5%"]),
        ("from 8 to 10%", ["8%"], ["$8"]),
        ("Growth in %: 8", ["8%"], ["€8"]),
        ("€19 million", ["19 million euros", "EUR 19m"], ["$19 million", "€19", "19%"]),
        ("7:45 pm", ["19:45", "7:45"], ["7:45 am", "7:15"]),
        ("4 March 2021", ["04/03/2021", "2021年3月4日"], ["3 people"]),
        ("3/4 cup", ["0.75 cups", "¾ cup", "three quarters of a cup"], ["4 cups", "three cups", "3", "4/3"]),
        ("1,500 people", ["1500", "1.500"], ["1.5"]),
    ],
)
def test_invented_numbers_are_values(source, right, wrong):
    assert [text for text in right + wrong if not number_changes.invented_numbers(text, source)] == right


def test_supports_gives_each_place_of_a_value():
    found = number_changes.supports("twelve cats, 12 dogs and 12 kg", "12 m, 13")
    assert [(new.text, [old.start for old in olds]) for new, olds in found] == [("12", [0, 13]), ("13", [])]
