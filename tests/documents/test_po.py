import io
import random
from dataclasses import replace

import polib
import pytest
from babel.messages.pofile import read_po
from hypothesis import given, settings
from hypothesis import strategies as st
from translators import hostile, texts, translated

from pgn_hf.documents.reader import parse

HEADER = r"""# A comment
msgid ""
msgstr ""
"Language: de\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\n"

"""
ENTRIES = r"""msgid "Done "
  "already"
msgstr "Schon "
"fertig"

#. For translators
#: a.py:1
#, python-format
#| msgid "Old"
msgctxt "menu"
msgid "\nAdd <a href=\"%(url)s\">one</a> & <name>\n"
msgstr ""

#~ msgid "Gone"
#~ msgstr ""

# Mine
msgid "Save & close"
msgstr ""
""
"""
TEMPLATE = r"""#, fuzzy
msgid ""
msgstr ""
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#, python-format
msgid "One file"
msgid_plural "%(n)d files"
msgstr[0] ""
msgstr[1] ""

#, python-format
msgid "%d day"
msgid_plural "%d days"
msgstr[0] ""
msgstr[1] ""
"""


def test_only_empty_entries_change():
    filled = (
        ENTRIES.replace("#, python", "#, fuzzy, python")
        .replace("# Mine\n", "# Mine\n#, fuzzy\n")
        .replace('\\n"\nmsgstr ""', '\\n"\nmsgstr ""\n"\\n"\n"ADD <a href=\\"%(url)s\\">ONE</a> & <name>\\n"')
        .replace('msgstr ""\n""\n', 'msgstr "SAVE & CLOSE"\n')
    )
    assert translated(HEADER + ENTRIES, "po", language="de_DE") == HEADER + filled
    assert translated(HEADER + filled, "po", language="de") == HEADER + filled
    assert texts(HEADER + ENTRIES, "po") == ["Add one & \ufffc", "Save & close"]


@pytest.mark.parametrize(
    ("language", "files", "days"),
    [("zh-Hans", "P", "P"), ("de", "SP", "SP"), ("ru", "PPP", "SPP"), ("ar", "PSPPPP", "PSPPPP")],
)
def test_plural_forms_are_the_targets(language, files, days):
    catalogue = polib.pofile(translated(TEMPLATE, "po", lambda unit: unit, language))
    assert catalogue.metadata["Language"] == language.replace("-", "_")
    assert catalogue.metadata["Content-Type"] == "text/plain; charset=UTF-8"
    assert catalogue.metadata["Plural-Forms"].startswith(f"nplurals={len(files)};")
    for entry, forms in zip(catalogue, (files, days), strict=True):
        assert list(entry.msgstr_plural.values()) == [
            entry.msgid if form == "S" else entry.msgid_plural for form in forms
        ]


@pytest.mark.parametrize(("flag", "first"), [("c-format", "One file"), ("python-format", "%d files")])
def test_the_singular_may_lack_only_what_msgfmt_allows(flag, first):
    entry = f'#, {flag}\nmsgid "One file"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    assert polib.pofile(translated(HEADER + entry, "po", lambda unit: unit))[0].msgstr_plural[0] == first


@pytest.mark.parametrize("start", ["", '#~ msgid "Gone"\n#~ msgstr "Weg"\n\n'])
def test_a_missing_header_is_added(start):
    catalogue = polib.pofile(
        translated(start + 'msgid "a\u2028b"\nmsgstr ""', "po", language="de").replace("\u2028", "")
    )
    assert (catalogue.metadata["Language"], catalogue.find("ab").msgstr) == ("de", "AB")


def test_a_catalogue_in_another_language_is_named():
    with pytest.warns(UserWarning, match="translations into de, and is filled in fr"):
        parse(HEADER + ENTRIES, "po", name="a.po", language="fr")


@pytest.mark.parametrize(
    ("flag", "msgid", "text", "expected"),
    [
        ("python-format", "%(n)s percent", "%(n)s % der", "%(n)s %% der"),
        ("python-brace-format", "{n} a", "{n} {b} %", "{n} {{b}} %"),
        ("java-format", "Can''t open {0}", "Ouvrir l'image {0}", "Ouvrir l''image {0}"),
        ("java-format", "Open '{'{0}", "Ouvrir l'image '{'{0}", "Ouvrir l’image '{'{0}"),
        ("no-c-format", "5 percent", "5 %", "5 %"),
    ],
)
def test_no_placeholder_is_added(flag, msgid, text, expected):
    output = translated(f'{HEADER}#, {flag}\nmsgid "{msgid}"\nmsgstr ""\n', "po", lambda unit: replace(unit, text=text))
    assert polib.pofile(output)[0].msgstr == expected


def test_escapes_and_spacing_are_read_as_gettext_reads_them():
    entry = r'''#,c-format
msgid "caf\303\251 " "\033[1m\a%d"
msgstr ""'''
    assert texts(HEADER + entry, "po") == ["café \033[1m\a%d"]
    output = translated(HEADER + entry, "po", lambda unit: replace(unit, text=unit.text + " 5 %"))
    assert output.endswith(r'msgstr "café \033[1m\a%d 5 %%"')


@pytest.mark.parametrize(("own", "asked", "expected"), [("pt", "pt-BR", "pt_BR"), ("de_AT", "de_CH", "de_CH")])
def test_the_header_gets_the_region(own, asked, expected):
    assert f"Language: {expected}\\n" in translated(HEADER.replace(": de", f": {own}"), "po", language=asked)


@pytest.mark.parametrize(
    "entry", ['msgid "a\nmsgstr ""', 'msgid "a"b"\nmsgstr ""', 'msgid "a"', "<<<<<<< HEAD", 'msgstr "a"']
)
def test_bad_syntax_is_refused_with_its_line(entry):
    with pytest.raises(ValueError, match=r"a.po, line 8: "):
        parse(f"{HEADER}{entry}\n", "po", name="a.po")


@settings(max_examples=50)
@given(st.integers(), st.sampled_from(["de", "ru", "ja"]))
def test_whatever_a_translator_writes_compiles(seed, language):
    output = translated(f"{TEMPLATE}\n{ENTRIES}", "po", hostile(random.Random(seed)), language)
    assert not list(read_po(io.StringIO(output), abort_invalid=True).check())
    for entry in polib.pofile(output).fuzzy_entries():
        for text in entry.msgstr_plural.values() or [entry.msgstr]:
            assert "Ende" in text
            assert (text[0] == "\n", text[-1] == "\n") == (entry.msgid[0] == "\n", entry.msgid[-1] == "\n")
