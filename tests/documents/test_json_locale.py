import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from translators import hostile, texts, translated

from pgn_hf.documents.reader import parse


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
    assert not parse(output, "json", name="a").units[0].marks
    assert "{name}" in json.loads(output)["a"]
    assert all(json.loads(output)["b"][0].count(kept) == 1 for kept in ("<b>", "</b>", "https://x/?c=1&d=2"))
