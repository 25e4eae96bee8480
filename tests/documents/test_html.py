import random
from dataclasses import replace

import lxml.etree
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structure import html_structure
from translators import KEPT, hostile, shouted, texts, translated, unmarked

from pgn_hf.documents.reader import parse

PAGE = """<!DOCTYPE html>
<html class=x lang='en'><head><title>Shop &copy; us</title>
<style>p > b { color: red }</style><script>if (a<b) say("<p>no</p>")</script></head>
<BODY><nav><a href="/">Home</a> | <a href="/b" title=Blog>Our blog</a></nav>
<p>Some <b>very
   good</b> <code>code</code><!-- no --> and <span translate="no">Quick <i title="no">Order</i></span>
<p translate="no">Stays <b>too</b>
<p class="notranslate">Stays
<ul><li><input placeholder="Your name" value="v"> Name<li><img alt='A cat' src="c.png"></ul>
<a href="x"><div>Card</div>More</a>
<pre>keep
  this</pre><textarea placeholder="Say">as is</textarea>
</BODY></html>"""

SHOUTED = """<!DOCTYPE html>
<html class=x lang="pt-BR"><head><title>SHOP &copy; US</title>
<style>p > b { color: red }</style><script>if (a<b) say("<p>no</p>")</script></head>
<BODY><nav><a href="/">HOME</a> | <a href="/b" title="BLOG">OUR BLOG</a></nav>
<p>SOME <b>VERY GOOD</b> <code>code</code><!-- no --> AND <span translate="no">Quick <i title="no">Order</i></span>
<p translate="no">Stays <b>too</b>
<p class="notranslate">Stays
<ul><li><input placeholder="YOUR NAME" value="v"> NAME<li><img alt='A CAT' src="c.png"></ul>
<a href="x"><div>CARD</div>MORE</a>
<pre>keep
  this</pre><textarea placeholder="SAY">as is</textarea>
</BODY></html>"""


def test_only_text_and_the_language_change():
    assert translated(PAGE, "html", language="pt_BR") == SHOUTED


@pytest.mark.parametrize(
    ("code", "tag"),
    [
        ("de", "de"),
        ("deu_Latn", "de"),
        ("de_DE", "de-DE"),
        ("fr_XX", "fr"),
        ("zho_Hans", "zh-Hans"),
        ("pt-br", "pt-BR"),
    ],
)
def test_the_language_is_added_to_a_page_and_not_to_a_fragment(code, tag):
    assert translated("<html><p>a", "html", language=code) == f'<html lang="{tag}"><p>A'
    assert translated("<h1>a</h1>", "html", language=code) == "<h1>A</h1>"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('A <g id="1">term</g><x/> &lt;b&gt;', ["A term\ufffc <b>"]),
        ("<a href=a>Home</a> <a href=b>About</a>", ["Home", "About"]),
        ("See <a href=a>this</a> <a href=b>that</a>", ["See this that"]),
        ("if x<y then", ["if x<y then"]),
        ("Dear Anna,\n\nThank\nyou", ["Dear Anna,\n\nThank you"]),
        ("?a=1&copy=2 &copy 2020", ["?a=1&copy=2 © 2020"]),
        ("a <![odd]> b</i> c", ["a \ufffc b\ufffc c"]),
    ],
)
def test_units(source, expected):
    assert texts(source, "html") == expected


def test_each_ampersand_keeps_its_own_spelling():
    source = "a http://x/?a=1&b=2 and http://x/?c=1&amp;d=2"
    text = "http://x/?c=1&d=2, http://x/?a=1&b=2 <b> & &lt;"
    output = translated(source, "html", lambda unit: replace(unit, text=text))
    assert output == "http://x/?c=1&amp;d=2, http://x/?a=1&b=2 &lt;b&gt; &amp; &amp;lt;"


@pytest.mark.parametrize("cut", ['<a href="x', "<!-- note", "<script>var a"])
def test_a_cut_page_is_refused(cut):
    with pytest.raises(ValueError, match=r"a.html, line 2: .* never closed"):
        parse(f"<html><p>Text\n{cut}", "html", name="a.html")


def test_nesting_inside_a_sentence_has_a_limit():
    assert texts("<div>" * 2000 + "c" + "</div>" * 2000, "html") == ["c"]
    with pytest.raises(ValueError, match="sample, line 1: tags are nested over the limit of 100"):
        texts("a <b>" * 1000 + "c" + "</b>" * 1000, "html")


@pytest.mark.parametrize(
    "page",
    [
        '<meta name="description" content="«a shop»"><meta name="viewport" content="width=device-width">',
        '<input type="submit" value="«send»"><input value="kept"><button value="kept" aria-label="«close»"></button>',
        '<select><optgroup label="«fruit»"><option translate=no>kept<option>«pear»</select>',
        "<ul><li translate=no><p>kept <b>kept<li>«next»</ul>",
        "<table><tr><td translate=no>kept<ul><li>kept<li>kept</ul><tr><td>«next»</table>",
        "<p translate=no><b>kept<h2>«next»</h2>",
        '«one» <?php if ($a > 1) { echo "kept"; } ?> «two» <?= $b ?> &own;',
        '<a href="{{ url "kept" }}" title="«hello» {{ name }}">«link»</a>{% comment %}kept{% endcomment %}',
    ],
)
def test_what_is_translated(page):
    assert translated(unmarked(page), "html") == shouted(page)


def test_languages_and_directions():
    page = (
        '<html lang="en"><p lang="en-GB">a <i lang="fr" title="b">c</i><p dir="ltr" lang="en">d<code lang="en">e</code>'
    )
    assert translated(page, "html", language="ar") == (
        '<html dir="rtl" lang="ar"><p dir="rtl" lang="ar">A <i lang="fr" title="b">c</i>'
        '<p dir="rtl" lang="ar">D<code lang="en">e</code>'
    )
    assert translated("<html lang=he dir=rtl>a", "html", language="en") == '<html lang="en" dir="ltr">A'


def fragments(*words):
    leaves = st.sampled_from(["word", "<br/>", "<code>c</code>", '<img alt="a b" src="s"/>', "&amp;", "&#160;", *words])
    tags = st.sampled_from(["<b>{}</b>", "<g id='1'>{}</g>", "<span title='t'>{}</span>", "{}"])
    return st.recursive(leaves, lambda inside: st.builds(str.format, tags, st.lists(inside, max_size=4).map(" ".join)))


@settings(max_examples=75)
@given(fragments(), st.integers())
def test_the_result_is_well_formed_with_the_same_tags(source, seed):
    output = translated(f"<p>Start {source}</p>", "html", hostile(random.Random(seed)))
    assert "Ende" in "".join(lxml.etree.fromstring(output).itertext())
    assert html_structure(output) == html_structure(f"<p>{source}</p>")


@settings(max_examples=75)
@given(fragments("{% if a > b %}", "{{ a < b }}", "https://x/?c=1&d=2", "https://y/?e=1&amp;f=2"), st.integers())
def test_placeholders_and_urls_keep_their_spelling(source, seed):
    output = translated(f"<p>Start {source}</p>", "html", hostile(random.Random(seed)))
    assert html_structure(output) == html_structure(f"<p>{source}</p>")
    for kept in KEPT.findall(source.replace("</", " </")):
        assert output.count(kept) == source.count(kept)
