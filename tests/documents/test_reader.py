from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from translators import HOSTILE, shouting

from pgn_hf.documents import reader
from pgn_hf.documents.reader import DocumentFile, document_format, parse, read_document

SAMPLES = {
    "a.txt": "Café one\n\ntwo\n",
    "a.md": "# Café\n\n> one  \n> *two*\n",
    "a.HTML": "<p>Café\n\n<b title='x'>two</b></p>",
    "a.json": '{\n "1": "Café"\n}\n',
    "a.yml": "a:\n  b: |\n    Café\n    two\n",
    "a.xml": '<resources>\n<string name="a">Café</string>\n</resources>',
    "a.properties": "# one\na=Café\n",
    "a.srt": "1\n00:00:01,000 --> 00:00:02,000\nCafé\ntwo\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_line_ends_and_encodings_stay(tmp_path, encoding, end):
    def saved(text):
        return ("\ufeff" * (encoding == "utf-16-be") + text.replace("\n", end)).encode(encoding)

    for name, text in SAMPLES.items():
        (tmp_path / name).write_bytes(saved(text))
        file, clean = read_document(tmp_path / name), parse(text, document_format(tmp_path / name), name=name)
        document = file.parse()
        assert file.encode(document.write(document.units).text) == saved(text)
        expected = clean.write([shouting(unit) for unit in clean.units]).text
        assert file.encode(document.write([shouting(unit) for unit in document.units]).text) == saved(expected)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*HOSTILE, "\r\n", "\r", "![", "<p>", "<a title='", "'>"])).map("".join))
def test_any_text_comes_back_as_it_was(source):
    for format in ("text", "markdown", "mdx", "html"):
        # An unfinished comment or script is refused, so this finishes them.
        text = source + "--></script>'>" * (format == "html")
        document = parse(text, format, name="a")
        assert document.write(document.units).text == text
        changed = [replace(unit, text=unit.text + "Ende") for unit in document.units]
        assert document.write(changed).text.count("Ende") == len(changed)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.html", '<meta charset="ISO-8859-2"><p>Łódź'),
        ("a.po", 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=ISO-8859-2\\n"\n\nmsgid "Łódź"\nmsgstr ""\n'),
    ],
)
def test_a_declared_charset_is_used_while_it_can_hold_the_text(tmp_path, name, source):
    (tmp_path / name).write_bytes(source.encode("iso-8859-2"))
    document = read_document(tmp_path / name)
    assert [unit.text for unit in document.parse().units] == ["Łódź"]
    assert document.encode(source + "ä") == (source + "ä").encode("iso-8859-2")
    assert document.encode(source + "好") == (source.replace("ISO-8859-2", "UTF-8") + "好").encode()


@pytest.mark.parametrize(
    ("start", "text", "encoding"),
    [
        ("<meta charset=gb2312>", "朱镕基", "gbk"),
        ("<meta charset=iso-8859-1>", "“Café” €", "cp1252"),
        ("<!-- <meta charset=big5> -->", "Café", "utf-8"),
    ],
)
def test_a_page_is_read_as_a_browser_reads_it(tmp_path, start, text, encoding):
    (tmp_path / "a.html").write_bytes(f"{start}<p>{text}".encode(encoding))
    assert read_document(tmp_path / "a.html").plain_text().text == text


def test_a_page_with_no_charset_gets_one_when_it_needs_it(tmp_path):
    (tmp_path / "a.html").write_text("<p>Size")
    encode = read_document(tmp_path / "a.html").encode
    page = "<!DOCTYPE html>\n<html>\n<head>{}<title>{}</title>"
    assert encode(page.format("", "Größe")) == page.format('<meta charset="UTF-8"/>', "Größe").encode()
    assert encode(page.format("", "Size")) == page.format("", "Size").encode()


@pytest.mark.parametrize(
    ("format", "source"),
    [("markdown", "# one\n\n```\nx\n```\n> a *b*\n> seven\n"), ("text", "one\r\n\r\n\r\na\r\n\r\nb\r\nseven")],
)
def test_plain_text_knows_its_lines(format, source):
    plain = DocumentFile(source, format, "a").plain_text()
    assert [plain.line(plain.text.index(word)) for word in ("ne", "b", "ven")] == [1, 6, 7]


def test_ascii_becomes_utf8(tmp_path):
    (tmp_path / "a.txt").write_text("Size")
    assert read_document(tmp_path / "a.txt").encode("Größe") == "Größe".encode()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.json", '{"a": {"b": "c"}}', "json"),
        ("a.json", '{"a": "broken', "json"),
        ("a.json", '\n[{"source": "a"}]', None),
        ("a.json", '{"source": "a"}\n{"source": "b"}', None),
        ("a.json", '{"data": [{"source": "a"}]}', None),
        ("a.csv", "a", None),
        ("a.pot", "", "po"),
    ],
)
def test_documents_are_told_from_tables(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert document_format(tmp_path / name) == expected


def test_spans_point_into_the_written_text():
    document = parse("<p>one</p>\r\n<p>a <b title='t'>b</b> c</p>", "html", name="a")
    one, second, title = document.units
    written = document.write([one, replace(second, text="< b 4, 4"), replace(title, text="Titel")])
    assert written.text == "<p>one</p>\r\n<p>&lt; <b title='Titel'>b</b> 4, 4</p>"
    assert written.span(1, (7, 8)) == (len(written.text) - 5, len(written.text) - 4)
    assert written.text[slice(*written.span(1, (0, 5)))] == "&lt; <b title='Titel'>b</b> 4, 4"
    assert written.text[slice(*written.span(0, (0, 3)))] == "one"
    assert written.text[slice(*written.span(2, (0, 5)))] == "Titel"


def test_a_blank_translation_leaves_the_source():
    document = parse("- one\n", "markdown", name="a")
    assert document.write([replace(document.units[0], text=" ")]).text == "- one\n"


def test_what_cannot_be_read_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_DOCUMENT_SIZE", 10)
    (tmp_path / "a.md").write_text("x" * 11)
    (tmp_path / "b.md").write_bytes(b"a\ncaf\xe9")
    with pytest.raises(ValueError, match=r"a.md is over the limit of 10 bytes"):
        read_document(tmp_path / "a.md")
    with pytest.raises(ValueError, match=r"b.md, line 2: the text is not valid utf-8"):
        read_document(tmp_path / "b.md", encoding="utf-8")
    with pytest.raises(ValueError, match=r"a.docx: cannot tell the format"):
        read_document(tmp_path / "a.docx")
    with pytest.raises(ValueError, match="'rst' is unknown"):
        parse("a", "rst", name="a")
    with pytest.raises(ValueError, match="is not a language code"):
        parse("<html>", "html", name="a", language='"><b>')
