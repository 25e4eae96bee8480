import random
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from translators import hostile, texts, translated

from pgn_hf.documents.reader import parse

SRT = """1
00:00:01,000 --> 00:00:02,000
{\\an8}<i>We walked home
in the rain.</i>

2
00:00:03,000 --> 00:00:04,000
- Tom & <font color="red">Ann</font>?
- Yes.
3
00:00:05,000 --> 00:00:06,000
"""
VTT = """WEBVTT - stays

STYLE
::cue { color: red }

NOTE stays
too

intro
00:01.000 --> 00:02.000 align:start
<v Ann Lee>Salt &amp; <c.red>pepper</c>
<v Tom>Yes, <00:01.500>please</v>
"""


def test_a_cue_is_one_unit_for_each_speaker():
    assert texts(SRT, "srt") == ["We walked home in the rain.", "Tom & Ann?", "Yes."]
    assert texts(VTT, "vtt") == ["Salt & pepper", "Yes, \ufffcplease"]


def test_a_cue_goes_on_after_a_blank_line():
    assert texts("WEBVTT\n\n00:01.000 --> 00:02.000\n \nHello\n\nNOTE no\n", "vtt") == ["Hello"]
    assert texts(SRT.replace("02,000\n", "02,000\n\n"), "srt") == texts(SRT, "srt")


def test_only_speech_changes():
    for format, source in {"srt": SRT, "vtt": VTT}.items():
        spoken = "We walked home|in the rain|Tom(?= &)|Ann(?=<)|Yes|Salt|pepper|please"
        assert translated(source, format) == re.sub(spoken, lambda match: match[0].upper(), source)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Wir gingen im Regen heim.", "Wir gingen im\nRegen heim."),
        ("冒着大雨，走回家。", "冒着大雨，\n走回家。"),
        ("Ja", "Ja"),
    ],
)
def test_lines_are_wrapped_again(text, expected):
    times = "1\n00:00:01,000 --> 00:00:02,000\n"
    assert translated(f"{times}a\nb\n", "srt", lambda unit: replace(unit, text=text)) == f"{times}{expected}\n"


@pytest.mark.parametrize(
    ("format", "source", "message"),
    [
        ("srt", SRT.replace("03,000 -->", "03,000 ->"), "line 6: this text is in no cue"),
        ("srt", SRT.replace("00:00:04,000", "soon"), "line 7: the times must look like 00:01:02,500"),
        ("vtt", SRT, "line 1: a WebVTT file starts with WEBVTT"),
    ],
)
def test_bad_files_are_refused(format, source, message):
    with pytest.raises(ValueError, match=f"a, {message}"):
        parse(source, format, name="a")


@settings(max_examples=100)
@given(st.sampled_from([("srt", SRT), ("vtt", VTT)]), st.integers())
def test_whatever_a_translator_writes_stays_in_its_cue(sample, seed):
    format, source = sample
    output = translated(source, format, hostile(random.Random(seed)))
    structure = re.compile(r"^.*-->.*$|\n\s*\n|</?[a-z0-9][^<>\n]*>", re.MULTILINE)
    assert sorted(structure.findall(output)) == sorted(structure.findall(source))
    assert "".join(texts(output, format)).count("Ende") == len(texts(source, format))
