"""Only prose reaches the model. In a sample, what must be translated stands in «guillemets»."""

import random
import re

import pytest
from scripted import Scripted
from translators import shouted, unmarked

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def pipe():
    return Scripted(str)


def translate(pipe, source, script=str.upper, **options):
    pipe.script, pipe.read = script, []
    (result,) = pipe(source, **options)
    return result["translation_text"], [note["kind"] for note in result["notes"]]


@pytest.mark.parametrize(
    "sample",
    [
        "«There are» $1 «users. Send» %address%, %#@files@, $(file), :Product, @:common.password «or» :smile: «now».",
        "«Copy» %1 «to» %L2, {0:N2}, %{count}, %<n>d, %1$@, { -brand }, <<name>>, %%title%%, ((x)) «or» ++ctrl+c++.",
        r"«Open» C:\Program Files\a.ini, -v, print(), std::vector, __init__ «(or» /etc/hosts).",
        "[0,1] «One seat is free»|[2,*] «Several seats are free»",
        "{0} «None»|{1} «One»|]1,Inf[ :count «more»",
        "«no apples» | «one apple» | {count} «apples»",
        "«apple»|«apples»",
        "«Sent» {d, date, ::yMd}, {p, number, percent} «of» {{name, uppercase}} «and» {{v, datetime(month: long)}}.",
        "MMM dd, yyyy",
        "dddd, MMMM Do YYYY [at] h:mm a",
        "«Delete the file(s)»",
        "«Mamma Mia, say yes»",
        "«Accept our» [«terms of use»](https://example.org/terms) «and» [**«privacy»** «rules»](#privacy).",
        "[«terms»](%s) «and» [«privacy»][id] «of» %s",
        "«Never share your» **«secret»** ==«key»==. «For example»::",
        "«See» :ref:`«the guide» <guide>`, :class:`Foo` «and» `«this page» <https://a.org>`_.",
        "\x1b[1m«Warning»\x1b[0m «disk full»\a",
        r"«It is» \textbf{«very» \emph{«bold»}} «in» \ref{sec:a} «for» $a + b$.",
        "[b]«Bold»[/b] «and» [url=http://a.org]«the site»[/url] «or» [code]a b[/code] [«not set»] [name]",
        "%1$s«Learn more»%2$s «or» {start}«read this»{stop}",
        "{% if a is b %}«Hello»{% endif %} {{#if x}}«yes»{{/if}}",
        r"«First line»\n«Second line»",
        "^[%lld «items»](inflect: true) «left»",
        "{n, plural, offset:1 =0 {«None»} one {<p>«One file»</p>} other {<p># «files»</p><p>«are here»</p>}}",
        "{g, select, male {{n, plural, other {«His» # «cats»}}} other {«Their cats»}}",
        "$1 {{PLURAL:$1|«file was»|0=«none was»|«files were»}} «moved by» [[User:$2|«the user»]].",
        "{0,choice,0#«no files»|1#«one file»|1<{0,number,integer} «files»}",
        "{ $n ->\n  [one] «One file»\n *[other] { $n } «files»\n}",
        "«Move» `%s' «over» `a.b'.",
        "{0:plural:«one item»|{} «items»}",
    ],
)
def test_prose_is_translated_and_syntax_is_kept(pipe, sample):
    assert translate(pipe, unmarked(sample)) == (shouted(sample), [])
    assert not re.search(r"[$%@&_*|\\\[\]{}<>#~^=`]|::", "".join(pipe.read))


@pytest.mark.parametrize(
    "text",
    [
        "It costs $1,500.25, $5 million, 5 € or 20% more, and 5 % less for R & D.",
        "At 7:45 on 03/11/2025 (see Art.5(1)(a)), e.g. the U.S. file(s) and/or wait...what?",
        "C'est « très » bien : voir le n° 5, à -3 °C.",
        "请在“设置”中（见《手册》）使用50%的PDF/图片。",
    ],
)
def test_a_sign_that_stands_as_prose_does_is_prose(pipe, text):
    translate(pipe, text, str)
    assert pipe.read == [text]


@pytest.mark.parametrize(
    "syntax",
    [
        r"\foo{some words}",
        "@@two words@@",
        "[[Main Page]]",
        "<no name>",
        "{{FOO:x|was|were}}",
        "yes|no",
        "Hello{x}",
        "ab" * 1500,
    ],
    ids=lambda syntax: syntax[:20],
)
def test_words_in_unknown_syntax_stay_with_a_note(pipe, syntax):
    assert translate(pipe, f"Read {syntax} now.") == (f"READ {syntax} NOW.", ["untranslated"])
    assert pipe.read == ["Read X1 now."]


def test_made_up_syntax_is_found_again(pipe):
    chance = random.Random(0)
    mirrored = str.maketrans("[{<", "]}>")

    def made_up(number):
        signs = "".join(chance.choices("$%@&_*|\\[{<#~^=:!+§", k=chance.randint(0, 2))) + chance.choice("$@\\#^{")
        name = chance.choice(["name", "User", "a.b", "ID", "x-y"]) + f"q{number}"
        return signs + name + signs[::-1].translate(mirrored) * (chance.random() < 0.6 or bool({*"[{<"} & {*signs}))

    def careless(source):
        words = [word.swapcase() for word in source.split() if chance.random() < 0.8]
        words += chance.choices(["Wort", "X1", "X7", "*", "{", "a_b", "好", "l'"], k=3)
        chance.shuffle(words)
        return " ".join(words)

    for _ in range(300):
        pieces = [made_up(number) for number in range(chance.randint(1, 3))]
        frame = chance.choice(
            ["Open {} now.", "{} is here,", "Is it ({})?", 'Say "{}".', "请打开{}文件。", "Ouvre l'{} !"]
        )
        source = " ".join(map(frame.format, pieces))
        output, _ = translate(pipe, source, careless)
        assert all(output.count(piece) == 1 for piece in pieces), (source, output)
        assert sorted(re.findall(r"[$%@&_*|\\\[\]{}<>#~^=]", output)) == sorted(
            re.findall(r"[$%@&_*|\\\[\]{}<>#~^=]", source)
        )
        assert not re.search(r"q\d", "".join(pipe.read)), source


@pytest.mark.parametrize(
    ("source", "written", "expected"),
    [
        ("Close all &windows", "Schließe alle Fenster", "Schließe alle &Fenster"),
        ("Show &hidden files", "Zeige versteckte Dateien", "Zeige &versteckte Dateien"),
        ("Pre_ferences", "Préférences", "Pré_férences"),
        ("Make a &copy", "Faire une copie", "Faire une &copie"),
        ("&Open <b>all</b>", "Öffne alle", "Ö&ffne <b>alle</b>"),
        ("_Open…", "打开…", "打开(_O)…"),
        ("文件(&F)", "File", "File(&F)"),
        ("Bad file_name", "Falscher X1", "Falscher file_name"),
        ("Our R&D", "Unsere X1", "Unsere R&D"),
    ],
)
def test_an_accelerator_moves_to_the_new_word(pipe, source, written, expected):
    assert translate(pipe, source, lambda _: written) == (expected, [])


@pytest.mark.parametrize(
    ("language", "source", "expected"),
    [
        ("de", "{n, plural, one {1} other {# {a}}}", None),
        ("de", "{n, plural, =1 {1} other {#}}", None),
        ("zh", "{n, plural, one {1} other {#}}", None),
        ("ru", "{g, select, one {1} other {#}}", None),
        ("pl", "{n, plural, one {1} other {#}}", "{n, plural, one {1} few {#} many {#} other {#}}"),
        ("ru", "{n, plural, one {1} other {#}}", "{n, plural, =1 {1} one {#} few {#} many {#} other {#}}"),
        ("en", "{n, selectordinal, other {#}}", "{n, selectordinal, one {#} two {#} few {#} other {#}}"),
        ("fr", "{$n ->\n [one] 1\n *[other] {$n}\n}", "{$n ->\n [one] 1\n [many] {$n}\n *[other] {$n}\n}"),
    ],
)
def test_a_plural_gets_the_branches_of_the_targets_language(pipe, language, source, expected):
    assert translate(pipe, source, tgt_lang=language) == (expected or source, [])


def test_unnamed_placeholders_keep_their_order_in_tags_too(pipe):
    written = translate(pipe, '<a href="%s">Open</a> <code>%d</code> now', lambda _: "X3 nun X1 auf X2")
    assert written == ('<a href="%s">nun</a> auf <code>%d</code>', ["misplaced"])


def test_chinese_stays_apart_from_syntax_that_it_would_lengthen(pipe):
    written, _ = translate(pipe, "Use {a} and @:b for :ref:`it <c>` ok", lambda _: "用X1和X2给它吧")
    assert written == "用{a}和@:b 给 :ref:`它 <c>` 吧"


def test_choices_that_nest_too_deep_stay_with_a_note(pipe):
    source = "{a, select, b {" * 1000 + "text" + "}}" * 1000
    assert translate(pipe, source) == (source, ["untranslated"])
