import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pgn_hf.text.frequencies import guess_language
from pgn_hf.text.names import name_spans, unsupported_names

NEWS = (
    "NEW YORK (CNN) President Barack Obama met Anna Berg and Tom Lund of Freyvolt AS in the U.S. on Monday. "
    "The French president came from the Bank of England, Noel O'Flynn from\nNorth-Central Łódź with an iPhone, and "
    "doctors from America and the UK. Police Arrest Man In Oslo"
)
GERMAN = "Die Stadt baut eine Brücke über den Fluss, sagte Merkel."
CHINESE = "王伟在上海说，公司的销售额上升了。"


@pytest.mark.parametrize(
    "text",
    [
        "President Obama met Berg, Lund and O’Flynn.",
        "Obama's guest was Freyvolt's Tom Lund, in Oslo-based talks.",
        "In New York, the French President Obama spoke. However, doctors met nobody.",
        "Doctors came. But Anna Berg left the US, the U.S. and the U.K. Then Flynn came.",
        "Police arrest man in Oslo: Anna Berg of America",
        "an iPhone in North Central Ło\u0301dz\u0301",
        "他在Oslo会见了Anna Berg。",
        "Sales rose, and I didn't mind. Firefighters evacuated the doorsteps. Furthermore, profits fell.",
        "obama met anna berg in oslo",
    ],
)
def test_the_sources_names_pass(text):
    assert unsupported_names(text, NEWS) == []


@pytest.mark.parametrize(
    "name",
    [
        *("Freyvolt SA", "Anna Lund", "Anna  Lund", "Anna-Lund", "Ann", "Annabel"),
        *("Bank of America", "Germany", "iPad", "Lodz", "U.N", "O'Brien", "Senator Obama", "John Smith", "London"),
    ],
)
def test_other_names_are_found_with_their_spans(name):
    assert unsupported_names(f"Berg saw {name}, and Lund saw {name}", NEWS) == [name, name]


@pytest.mark.parametrize(
    ("source", "text", "lacking"),
    [
        (NEWS, "Smith came. Anna Lund came. Halvorsen left.", ["Smith", "Anna Lund", "Halvorsen"]),
        (NEWS, "john smith came to germany and hropshire", ["john smith", "germany", "hropshire"]),
        (NEWS, "Jim met putin in september", ["Jim", "putin", "september"]),
        ("Los precios de la casa son altos.", "Los precios han subido en la ciudad.", []),
        (CHINESE, "城市里的公司在深圳和成都上市", ["深圳", "成都"]),
        (NEWS, "He met Mr. Brown of the Green Party.", ["Mr", "Brown of the Green Party"]),
        ("Anna Maria Berg told us so.", "It was Anna Berg of the US.", ["Anna Berg of the US"]),
        ("Anna Maria Berg told us so.", "It was Anna Berg.", []),
        ("obama met anna berg", "Obama met Anna Berg and Anna Obama", ["Anna Obama"]),
        (GERMAN, "Die Gemeinde plant Merkels Fußgängerbrücke.", []),
        (GERMAN, "In München und Kassel baut Lehmann.", ["München", "Kassel", "Lehmann"]),
        ("Путин был в Москве", "Вчера Путин был в Киеве", ["Киеве"]),
        (CHINESE, "李明在北京说", ["李明", "北京"]),
        (CHINESE, "王伟表示，上海市企业的东西卖得更好", []),
        ("田中さんは大阪で話した。", "田中さんは東京とロンドンで話した。", ["東京", "ロンドン"]),
        ("회사는 새 공장을 지었다.", "회사는 서울에서 공장을 건설했다.", ["서울"]),
        ("Mvua kubwa ilinyesha usiku kucha.", "Mafuriko yaliharibu barabara za London.", ["London"]),
    ],
)
def test_names_in_any_case_and_script(source, text, lacking):
    assert unsupported_names(text, source) == lacking


def test_the_words_of_a_name_are_one_span():
    text = "Yesterday John F. Kennedy left the Bank of England for london."
    assert [text[slice(*span)] for span in name_spans(text)] == ["John F. Kennedy", "Bank of England", "london"]


def test_a_language_is_guessed_only_from_enough_of_it():
    assert list(map(guess_language, [NEWS, GERMAN, CHINESE, "Mvua kubwa ilinyesha", ""])) == [
        "en",
        "de",
        "zh",
        None,
        None,
    ]


PIECES = ["Anna", "U", "S", "O", "de", "of", "iP", "É", "ß", "7", "王", "President", "™", *" \n.'’-,&(", " ", " "]


@example("Anna- Berg")
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_text_supports_its_own_names(text):
    assert unsupported_names(text, text) == []
