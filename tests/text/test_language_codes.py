import pytest
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES as M2M100
from transformers.models.mbart50.tokenization_mbart50 import FAIRSEQ_LANGUAGE_CODES as MBART
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB

from pgn_hf.text.languages import closest_language, language_of, parse_language, word_list_language

CODES = {
    "mbart": MBART,
    "nllb": NLLB,
    "m2m100": M2M100["m2m100"],
    "madlad": ["<2zh>", "<2zh_Hant>", "<2fr>", "<2fr_CA>"],
}


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("mbart", {"de": "de_DE", "fr-CA": "fr_XX", "zh": "zh_CN", "zh-TW": None, "zh-Hant": None, "ms": None}),
        ("nllb", {"no": "nob_Latn", "nn": "nno_Latn", "ps": "pbt_Arab", "sr": "srp_Cyrl", "sr-Latn": None}),
        ("nllb", {"zh": "zho_Hans", "zh_HK": "zho_Hant", "ko-KR": "kor_Hang", "ar": "arb_Arab", "fa": "pes_Arab"}),
        ("nllb", {"German": "deu_Latn", "iw": "heb_Hebr", "sr@latin": None, "hi-Latn": None, "kw": None}),
        ("m2m100", {"nb": "no", "nn": None, "zh-TW": None, "pt_BR": "pt", "fil": "tl", "ns": "ns", "gsw": None}),
        ("madlad", {"zh-TW": "<2zh_Hant>", "zh-CN": "<2zh>", "fr": "<2fr>", "fr-ca": "<2fr_CA>", "fr-FR": "<2fr>"}),
    ],
)
def test_a_code_finds_its_own_language_and_script_or_none(model, expected):
    assert {asked: closest_language(asked, CODES[model]) for asked in expected} == expected


@pytest.mark.parametrize("model", CODES)
def test_each_of_a_models_codes_finds_itself(model):
    assert [closest_language(code, CODES[model]) for code in CODES[model]] == CODES[model]


def test_spellings():
    tags = {
        "deu_Latn": "de",
        "en_XX": "en",
        "pt_br": "pt-BR",
        "zho_Hans": "zh-Hans",
        "de_DE.UTF-8": "de-DE",
        "ga": "ga",
    }
    assert {code: str(parse_language(code)) for code in tags} == tags
    assert [language_of(name) for name in ("__fr__", ">>fra<<", "french", "ROMANCE", None)] == ["fr"] * 3 + [None] * 2


@pytest.mark.parametrize("name", ["", "12", "und", "Deutsch", "../de", '"><b>', 5])
def test_what_is_no_language_is_refused(name):
    with pytest.raises(ValueError, match="not a language code"):
        parse_language(name)


def test_word_lists():
    lists = {"no": "nb", "hr": "sh", "sr": "sh", "bs": "sh", "zh-TW": "zh", "id": "id", "tl": "fil", "sw": None}
    assert {code: word_list_language(code) for code in lists} == lists
