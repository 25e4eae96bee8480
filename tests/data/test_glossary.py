import openpyxl
import pytest

from pgn_hf.data.glossary import read_glossary

GLOSSARY = {"text": "Text", "basket": "Korb"}


@pytest.mark.filterwarnings("ignore:.*above the header")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.csv", "text,Text\nbasket,Korb"),
        ("g.csv", "text,Text,\nbasket,Korb,of a shop"),
        ("g.csv", "Our terms\n\ntext,Text\nbasket,Korb"),
        ("g.csv", "source,target\ntext,Text\n\nbasket,Korb\nsource,target\n"),
        ("g.csv", "Our terms, 2024\n\nid,Term,Note,Translation\n1,text,,Text\n2,basket,of a shop,Korb"),
        ("g.csv", "source language,source,target\nen,text,Text\nen,basket,Korb"),
        ("g.csv", "English;German;Comment\r\ntext;Text\r\nbasket;Korb;of a shop\r\n"),
        ("g.csv", "id,fr,de,en\n1,texte,Text,text\n2,panier,Korb,basket"),
        ("g.csv", "No.,Nr,Englisch,Deutsch\n1,1,text,Text\n2,2,basket,Korb"),
        ("g.csv", "from,to\ntext,Text\nbasket,Korb"),
        ("g.csv", "Term,German\ntext,Text\nbasket,Korb"),
        ("g.csv", "Word,Meaning,Comment\ntext,Text,\nbasket,Korb,"),
        ("g.txt", "en-US\tde\ntext\tText\nbasket\tKorb\n"),
        ("g.csv", "Target text,Source text\nText,text\nKorb,basket"),
        ("g.csv", "Deutsch,英文\nText,text\nKorb,basket"),
        ("g.xlsx", "Our terms\n\n术语,译文,备注\ntext,Text\nbasket,Korb,of a shop"),
        ("g.xlsx", "text,Text\nbasket,Korb,of a shop"),
        ("g.jsonl", '{"source": "text", "target": "Text"}\n{"note": ["a"], "target": "Korb", "source": "basket"}'),
        ("g.json", '{"text": "Text", "basket": "Korb"}'),
        ("g.jsonl", '{"en": "text", "de": "Text"}\n{"en": "basket", "de": "Korb"}'),
    ],
)
def test_a_glossary_is_read_as_any_table(tmp_path, name, text):
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for line in text.splitlines():
            book.active.append(line.split(","))
        book.save(tmp_path / name)
    else:
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert read_glossary(tmp_path / name, "de", "en") == GLOSSARY


def test_terms_that_are_like_a_header_stay_terms(tmp_path):
    (tmp_path / "g.json").write_text('{"source": "Quelle", "target": "Ziel", "cat": "Katze"}')
    (tmp_path / "g.csv").write_text("source,Quelle\ntarget,Ziel\ncat,Katze")
    expected = {"source": "Quelle", "target": "Ziel", "cat": "Katze"}
    assert read_glossary(tmp_path / "g.json", "de") == read_glossary(tmp_path / "g.csv", "de") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nc,\n", "line 2"),
        ("a,b\nhello, world,hallo\n", "line 2.*double quotes"),
        ("a,b\na,c", "earlier row"),
        ("", "no terms"),
        ("1,basket,Korb", "no terms"),
        ("en,fr\nbasket,panier", "no translations into de"),
        ("en,fr,de\nbasket,panier,Korb", "any of 'en', 'fr'.*`src_lang`"),
        ("door,Tür", r"line 1: .*Save the file as UTF-8\.$"),
    ],
)
def test_a_bad_glossary_is_refused(tmp_path, text, message):
    (tmp_path / "g.csv").write_text(text, encoding="cp1252")
    with pytest.raises(ValueError, match=message):
        read_glossary(tmp_path / "g.csv", "de")
