import json
import random
from dataclasses import replace
from xml.etree import ElementTree

import javaproperties
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from translators import HOSTILE, hostile, shouted, texts, translated, unmarked

from pgn_hf.documents.locales import NoMessages
from pgn_hf.documents.reader import DocumentFile, parse


def test_only_strings_change():
    source = '{\n\t"z": {"a\\"": "say \\"hi\\"\\nnow", "n": 1.10},\n\t"a": ["x", null, ""], "@a": {"about": "no"}\n}'
    expected = source.replace('say \\"hi\\"\\nnow', 'SAY \\"HI\\"\\nNOW').replace('"x"', '"X"')
    assert translated(source, "json") == expected
    assert [unit.place for unit in parse(source, "json", name="a").units] == ['key z.a"', "key a.0"]


def test_escapes_follow_the_file():
    assert translated('{"a": "caf\\u00e9 a\\/b"}', "json") == '{"a": "CAF\\u00c9 A\\/B"}'
    assert translated('{"a": "café a/b"}', "json") == '{"a": "CAFÉ A/B"}'


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Read <0>the terms</0> <1/>", ["Read the terms \ufffc"]),
        ("Run <script> on <title> now", ["Run \ufffc on <title> now"]),
        ("<p>One.</p><p>Two.</p>", ["One.", "Two."]),
        ("a < b, I <3 you, x<y", ["a < b, I <3 you, x<y"]),
        ("Open <a{attrs}>it</a></b>", ["Open it\ufffc"]),
    ],
)
def test_tags_in_messages(message, expected):
    assert texts(json.dumps({"a": message}), "json") == expected


def test_plain_messages_get_no_entities():
    assert translated('{"a": "a & b < c > d, x<y"}', "json") == '{"a": "A & B < C > D, X<Y"}'


@pytest.mark.parametrize(
    ("source", "message"), [('{\n"a": "b",\n"c" "d"}', ", line 3: broken"), ('{"a":' * 9999, " is nested")]
)
def test_bad_json_is_refused(source, message):
    with pytest.raises(ValueError, match=f"a.json{message}"):
        parse(source, "json", name="a.json")


@settings(max_examples=50)
@given(st.integers())
def test_whatever_a_translator_writes_stays_text(seed):
    source = json.dumps({"a": "Hi {name}", "b": ["See <b>this</b> at https://x/?c=1&d=2"]})
    output = translated(source, "json", hostile(random.Random(seed)))
    assert all(mark.key.name == "&" for mark in parse(output, "json", name="a").units[0].marks)  # An accelerator.
    assert "{name}" in json.loads(output)["a"]
    assert all(json.loads(output)["b"][0].count(kept) == 1 for kept in ("<b>", "</b>", "https://x/?c=1&d=2"))


YAML = """# A comment
site:
  plain: «some text» # stays
  single: &own '«it''s»'
  alias: *own
  block: |
    «one»
      «two»
  folded: >-
    «one»

    «two»
  flow: {a: «a cat», b: [«a dog», ~, 3, yes]}
  order: [:day, :month]
"""
ANDROID = r"""<!DOCTYPE resources [<!ENTITY app "Name">]>
<resources xmlns:xliff="urn:x">
    <!-- A café -->
    <string name="a" translatable="false">My app</string>
    <string name="b">«Don\'t say \"hi\"» &amp; «go»\n«on»</string>
    <string name="c">«Hi» <xliff:g example="Bob">a name</xliff:g>, <a href="x">«it\'s»</a> &amp; &app;</string>
    <string name="d"><![CDATA[«See» <a href=\"x\">«this»</a>]]></string>
    <string name="e">«Be» &lt;b&gt;«bold»&lt;/b&gt;</string>
    <string name="f">@string/a</string><string name="g"/><color name="h">red</color>
    <string-array name="i"><item>«Red»</item></string-array>
</resources>"""
PROPERTIES = "# A comment\na = «Hello: wörld #1»\nb:«Can''t open» {0}\nc\\ d «It's C:\\\\»\ne=\n"
CHROME = '{"hi": {"message": "«Hi» $A$", "description": "Greets", "placeholders": {"a": {"example": "Ann"}}}}'
DIALOG = '{"a": "«Save»", "b": {"message": "«Saved»", "description": "«All is well»"}}'


@pytest.mark.parametrize(
    ("format", "sample"),
    [("yaml", YAML), ("android", ANDROID), ("properties", PROPERTIES), ("json", CHROME), ("json", DIALOG)],
)
def test_only_messages_change(format, sample):
    assert translated(unmarked(sample), format, language="de") == shouted(sample)


@pytest.mark.parametrize(
    ("format", "source", "language", "expected"),
    [
        ("arb", '{"@@locale": "en", "language": "English"}', "pt-BR", '{"@@locale": "pt_BR", "language": "ENGLISH"}'),
        ("yaml", "en:\n  a: b", "pt_BR", "pt-BR:\n  a: B"),
        ("yaml", "en:\n  a: b", "no", "'no':\n  a: B"),
        ("yaml", "app:\n  a: b", "de", "app:\n  a: B"),
        ("json", '{"a_one": "a", "a_other": "b"}', "pl", '{"a_one": "A", "a_few": "B", "a_many": "B", "a_other": "B"}'),
        (
            "json",
            '{"a_other": "b", "c": {"d": "e", "other": "f"}}',
            "pl",
            '{"a_other": "B", "c": {"d": "E", "other": "F"}}',
        ),
        ("yaml", "a:\n  one: b\n  other: c %d", "hr", "a:\n  one: C %d\n  few: C %d\n  other: C %d"),
    ],
)
def test_the_language_and_its_plural_keys_are_written(format, source, language, expected):
    assert translated(source, format, language=language) == expected


def test_android_gets_the_quantities_of_the_language():
    items = '<item quantity="one">%d song</item><item quantity="other">%d songs</item>'
    output = translated(f'<resources><plurals name="a">{items}</plurals></resources>', "android", language="ar")
    quantities = {item.get("quantity"): item.text for item in ElementTree.fromstring(output).iter("item")}
    assert quantities == {"one": "%d SONG"} | dict.fromkeys(["zero", "two", "few", "many", "other"], "%d SONGS")


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        ("Open {a}", "Ouvrir l'{a} d'ici", "Ouvrir l’{a} d'ici"),
        ("Open '{a}' in {b}", "Ouvrir '{a}' dans l'{b}", "Ouvrir '{a}' dans l’{b}"),
        ("Open {{a}}", "Ouvrir l'{{a}}", "Ouvrir l'{{a}}"),
    ],
)
def test_no_apostrophe_starts_a_quotation_of_icu(source, text, expected):
    output = translated(json.dumps({"a": source}), "json", lambda unit: replace(unit, text=text))
    assert json.loads(output) == {"a": expected}


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*(word for word in HOSTILE if not set(word) & set("<&'\0\n\t")), "no", "@", ","])))
def test_each_format_reads_back_what_was_written(words):
    text = "".join(words).strip()
    text = text if any(map(str.isalnum, text)) else f"{text}yes"

    def written(source, format):
        return translated(source, format, lambda unit: replace(unit, text=text))

    styles = "a: x\nb: 'x'\nc: [x]\nd: |-\n  x\ne: >-\n  x\n"
    assert yaml.safe_load(written(styles, "yaml")) == dict.fromkeys("abde", text) | {"c": [text]}
    assert javaproperties.loads(written("a=x\nb x", "properties")) == {"a": text, "b": text}
    strings = '<resources><string name="a">x</string><string name="b"><![CDATA[x]]></string></resources>'
    assert texts(written(strings, "android"), "android") == [text, text]


@pytest.mark.parametrize(
    ("format", "source"),
    [
        ("json", '{"name": "shop", "version": "1.0.0", "description": "A small shop", "main": "index.js"}'),
        ("json", '{"compilerOptions": {"strict": true, "module": "commonjs"}}'),
        ("yaml", "site_name: My site\ntheme: material\nnav:\n- Home: index.md"),
        ("properties", "server.port=8080\nlogging.level=debug"),
        ("android", "<project><name>My shop</name></project>"),
    ],
)
def test_settings_are_no_messages(format, source):
    with pytest.raises(NoMessages, match="a is no locale file"):
        DocumentFile(source, format, "a").check_messages()


@pytest.mark.parametrize(
    "source", ['{"a": "save", "b": "open"}', '{"a": "保存", "b": "1.0", "c": 3}', '{"a": "OK", "b": "E-MAIL", "c": 3}']
)
def test_messages_are_no_settings(source):
    DocumentFile(source, "json", "a").check_messages()


@pytest.mark.parametrize(
    ("format", "source"),
    [("yaml", "a: b\nc: d: e"), ("android", "<resources>\n<string></resources>"), ("properties", "a=b\nc=C:\\users")],
)
def test_bad_syntax_is_refused_with_its_line(format, source):
    with pytest.raises(ValueError, match="sample, line 2: "):
        texts(source, format)


def test_a_setting_among_messages_stays_with_a_note():
    sample = "ann:\n  label: «All guides»\n  name: «name»\n  link: {type: generated-index, text: «all»}\n"
    assert translated(unmarked(sample), "yaml", language="de") == shouted(sample)
    assert len(DocumentFile(unmarked(sample), "yaml", "a").parse().skipped) == 1
