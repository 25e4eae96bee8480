import re
from collections import Counter
from xml.etree import ElementTree

import pytest
import tiny
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import Scripted
from transformers import pipeline

from pgn_hf import add_copy_head
from pgn_hf.tasks.translation.glossary import glossary_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

UNNAMED = ["%s", "%d", "%.2f", "{}"]
KEPT = [
    *("%(label)s", "%1$s", "%%", "{price}", "{n:>5}", "{{ user.name }}", "${x}", "%{y}", "{% if a %}", "`a b`"),
    *("https://example.org/a_(b)?lang=en&page=2", "www.example.org", "ann.b+c@example.org", "/etc/hosts", "~/.ssh/id"),
    *(r"C:\Program Files\a.ini", "docs/usage.md", "max_length", "--no-tuned", "👨‍👩‍👧", "🇩🇪", "X1", "X10"),
    *(".env", "${a + b}", "{first name}", "$t(help)", "[[name]]", ":password"),
    *("Quick Order", "#123", *UNNAMED),
]
OPTIONS = {"keep": ["Quick Order"], "keep_patterns": [r"#\d+"]}
WORDS = st.sampled_from(["the cat", "a dog.", "Went to", "sat,", "北京", "and\n", "is"])
PLAIN = st.lists(WORDS | st.sampled_from(KEPT), min_size=1, max_size=14)
TAGGED = st.recursive(
    PLAIN.map(" ".join).map(lambda text: text.replace("&", "&amp;")) | st.sampled_from(["<br/>", "<code>a.b</code>"]),
    lambda inner: st.builds(
        lambda tag, parts: f'<{tag} id="{len("".join(parts))}">{" ".join(parts)}</{tag}> mat',
        st.sampled_from(["b", "i", "span"]),
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=5,
)
HOSTILE = st.lists(
    st.sampled_from([*(f"X{n}" for n in range(12)), *KEPT, *"  %{}$`<>&/-s.\n", " der ", "Hund", "<b>", "</i>"]),
    max_size=12,
).map("".join)


def text_of(pipe, source, **options):
    return pipe(source, **options)[0]["translation_text"]


def found_in(text):
    """A judge of its own: the test's kept strings, the longest first, where they stand on their own."""
    patterns = (
        "(?<![a-zA-Z0-9_.:-])" * (each[0] not in "%{$") + re.escape(each) for each in sorted(KEPT, key=len)[::-1]
    )
    return re.findall(rf"(?:{'|'.join(patterns)})(?![a-zA-Z0-9])", text)


def assert_all_is_kept(source, result):
    output = result["translation_text"]
    assert Counter(found_in(output)) == Counter(found_in(source)), output
    assert [each for each in found_in(output) if each in UNNAMED] == [e for e in found_in(source) if e in UNNAMED]
    assert output.count("\n") == source.count("\n")
    assert all(0 <= note["span"][0] <= note["span"][1] <= len(output) for note in result["notes"])


@pytest.fixture(scope="module")
def scripted():
    return Scripted(str, **OPTIONS)


@pytest.fixture(scope="module", params=["t5", "bart", "lstm"])
def random_model(request):
    parts = add_copy_head(*tiny.lstm()) if request.param == "lstm" else tiny.wrapped(request.param)
    options = {"prefix": "", "max_new_tokens": 8, "force_p_gen": 0.6, **OPTIONS}
    return pipeline("pointer-translation", parts[0], tokenizer=parts[1], **options)


@settings(max_examples=4)
@given(st.lists(PLAIN.map(" ".join), min_size=5, max_size=5))
def test_a_random_model_keeps_everything(random_model, sources):
    for source, result in zip(sources, random_model(sources, do_sample=True), strict=True):
        assert_all_is_kept(source, result)


@settings(max_examples=150)
@given(PLAIN.map(" ".join), HOSTILE)
def test_whatever_is_written_everything_is_kept(scripted, source, written):
    scripted.script = lambda _: f"Die {written} Katze"
    assert_all_is_kept(source, scripted(source)[0])


@settings(max_examples=80)
@given(TAGGED, HOSTILE)
def test_whatever_is_written_the_tags_nest_as_they_did(scripted, source, written):
    def structure(element):
        return element.tag, element.get("id", ""), sorted(map(structure, element))

    scripted.script = lambda _: f"Die {written} Katze"
    trees = [ElementTree.fromstring(f"<p>{text}</p>") for text in (source, text_of(scripted, source, markup="html"))]
    assert structure(trees[1]) == structure(trees[0])
    before, after = (Counter(found_in(" ".join(tree.itertext()))) for tree in trees)
    assert after == before


@given(TAGGED | PLAIN.map("".join) | st.text(), st.sampled_from([None, "html", "markdown"]))
def test_a_model_that_returns_its_input_changes_nothing(scripted, source, markup):
    scripted.script = str
    assert text_of(scripted, source.replace("<", "a<", 1), markup=markup) == source.replace("<", "a<", 1)


@pytest.mark.parametrize(
    ("source", "read"),
    [
        ("One. Two!\n\n\tOne.  42 ...\n- 三。四。", ["One.", "Two!", "三。", "四。"]),
        ("🎉 See https://a.org/b.c. Mail a@b.org, or {x}px 🎉", ["See X1.", "Mail X1, or X2 px"]),
        ("Yes and/or no, e.g. 50%ig km/h", ["Yes and/or no, e.g. 50%ig km/h"]),
        ("见https://a.org/北京 和https://a.org了解", ["见X1 和X2了解"]),
        ("KEEP {it} CLOSED\nNASA said so\nIT", ["Keep X1 closed", "NASA said so", "IT"]),
        ("Has {n, plural, one {# cat} other {{a} and # cats}}.", ["Has X1.", "X1 cat", "X1 and X2 cats"]),
        ("One<br>Two <b>and</b> <img alt='Three'> four", ["One", "Two and X1 four", "Three"]),
    ],
)
def test_what_the_model_reads(source, read):
    pipe = Scripted(str)
    assert text_of(pipe, source) == source
    assert pipe.read == read


@pytest.mark.parametrize("run", ["kqzd", "7301", "!?.,", "kq—", "kq…", "k,", "k/7+", "我们"])
def test_a_long_run_with_no_space_never_reaches_the_model(run):
    pipe = Scripted(str.upper, src_lang="en", tgt_lang="de")
    assert text_of(pipe, run * 800) == run * 800
    assert not pipe.read


@pytest.mark.parametrize(("run", "notes"), [("Theygaveup308points,rankingsixth", ["untranslated"]), ("9f86d081", [])])
def test_words_that_lost_their_spaces_get_a_note_and_a_hash_none(run, notes):
    (result,) = Scripted(str.upper, src_lang="en", tgt_lang="de")(run * 12)
    assert [note["kind"] for note in result["notes"]] == notes


@pytest.mark.parametrize("markup", [None, "html", "markdown"])
def test_tags_are_translated_up_to_their_limit_and_refused_past_it(markup):
    pipe = Scripted({"the cat": "die Katze"})
    assert (
        text_of(pipe, f"the {'<b>' * 100}cat{'</b>' * 100}", markup=markup) == f"die {'<b>' * 100}Katze{'</b>' * 100}"
    )
    deep = [f"the {'<b>' * 2000}cat{'</b>' * 2000}", *[f"{'![a ' * 101}cat{'](u)' * 101}"] * (markup == "markdown")]
    for source in deep:
        with pytest.raises(ValueError, match=r"Text 1.* nested over the limit of 100"):
            pipe(source, markup=markup)


def origins(pipe, source, **options):
    """Each word of the translation, with the span of the source that it came from most."""
    (example,) = pipe.examples([source], **options)
    found = example.alignment
    assert (found.source, found.output) == (source, text_of(pipe, source, **options))
    return [
        (found.output[slice(*word)], found.source_words[weights.argmax()] if weights.any() else None)
        for word, weights in zip(found.output_words, found.weights, strict=True)
    ]


def test_a_word_points_into_its_own_sentence_however_the_translation_would_be_split():
    script = {"Her 50th birthday came.": "Ihr 50. Geburtstag kam.", "The cat sat.": "Die Katze saß;"}
    source = "Her 50th birthday came. The cat sat. The cat sat. " * 40
    found = origins(Scripted(script), source)
    for word, origin in ("Geburtstag", "came|birthday"), ("Katze", "cat"):
        places = [place for text, place in found if text == word]
        assert all(re.fullmatch(origin, source[slice(*place)]) for place in places)
        assert places == sorted(set(places)) and len(places) == source.count(origin.split("|")[0])


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ('Go. <a href="cat">a cat</a> &amp; {name}', {}),
        ("Go.\r\n\r\n```\r\ngo\r\n```\r\n[a](cat) **cat** ![dog](cat.png) {name}", {"markup": "markdown"}),
        ('<html lang="en"><p title="dog">Go.</p><p>A <i>CAT</i> &amp; {name}</p></html>', {"markup": "html"}),
        ("Go. {name, plural, one {a dog} other {# cat}}", {"glossary": {"dog": "Hund"}}),
    ],
)
def test_words_point_past_markup_and_what_is_kept_points_at_itself(source, options):
    words = {"Go": "Los", "cat": "Katze", "dog": "Hund", "a": "eine", "A": "Eine"}
    pipe = Scripted(lambda text: re.sub(r"\w+", lambda word: words.get(word[0].replace("CAT", "cat"), word[0]), text))
    expected = {new.lower(): old.lower() for old, new in words.items()}
    found = origins(pipe, source, **options)
    assert "katze" in [word.lower() for word, _ in found]
    for word, place in found:
        assert source[slice(*place)].lower() == expected.get(word.lower(), word.lower())
        assert word.lower() != "katze" or source[place[0] - 1] in " >*"


def test_a_long_sentence_is_split_and_never_cut():
    pipe = Scripted(str.upper, max_source_length=20)
    source = " ".join(f"the cat {number}," for number in range(40))
    assert text_of(pipe, source) == source.upper()
    assert max(len(pipe.tokenizer.encode(part)) for part in pipe.read) <= 20


@pytest.mark.parametrize(
    ("source", "script", "expected", "kinds"),
    [
        ("Copy {a} to {b}.", {"Copy X1 to X2.": "Nach X2 X1-Datei."}, "Nach {b} {a}-Datei.", []),
        ("Copy %s to %d.", {"Copy X1 to X2.": "Nach X2 kommt X1."}, "Nach %s kommt %d.", ["misplaced"]),
        ("Ask a@b.org", {"Ask X1": "Frag X1-Leute"}, "Frag a@b.org Leute", ["repaired"]),
        ("%(count)s files", {"X1 files": "X1-Dateien"}, "%(count)s Dateien", []),
        ("Anna Berg {a} sings.", {"Anna Berg X1 sings.": "Anna Berg singt."}, "Anna Berg {a} singt.", ["repaired"]),
        ("{w}px wide", {"X1 px wide": "X1 px breit"}, "{w}px breit", []),
        ("%d of a hundred", {"X1 of a hundred": "X1 % {"}, "%d of a hundred", ["untranslated"]),
        ("%d per cent", {"X1 per cent": "Nur X1 %"}, "Nur %d ％", []),
        ("Add {a}", {"Add X1": ["Dazu", "X1 dazu"]}, "{a} dazu", []),
        ("KEEP {it} SHUT", {"Keep X1 shut": "X1 schließen"}, "{it} SCHLIESSEN", []),
        ("{n, select, other {the {a}}}", {"the X1": "l'X1"}, "{n, select, other {l’{a}}}", []),
        ("It is 40 feet.", {"It is 40 feet.": ["Es sind 40 Meter.", "Es sind 40 Fuß."]}, "Es sind 40 Fuß.", []),
        ("Go home.", {"Go home.": "Geh " * 9}, "Go home.", ["untranslated"]),
        ("Go home.", {"Go home.": "", '"Go home."': "„Geh heim“."}, "Geh heim.", []),
        (
            "The bus was late.",
            {"The bus was late.": "The hotel was very clean."},
            "The bus was late.",
            ["untranslated"],
        ),
        (
            "Use a format, or not.",
            {"Use a format, or not.": "Nimm " + "u" * 30},
            "Use a format, or not.",
            ["untranslated"],
        ),
        ("'{a}' is shut.", {"'X1' is shut.": "", "\"'X1' is shut.\"": '"X1" ist zu.'}, '"{a}" ist zu.', []),
        ("Stop! Go", {"Stop!": "Halt", "Go": "Los"}, "Halt! Los", []),
        ("Ask 李雷 now", {"Ask X1 now": "Frag X1 jetzt"}, "Frag 李雷 jetzt", []),
        ("你好，世界。", {}, "你好，世界。", ["untranslated"]),
        ("The `a` list", {"The X1 list": "Die X1-Liste"}, "Die `a`-Liste", []),
        ("Ask $(a)", {"Ask X1": "Frag **X1** {"}, "Frag $(a)", ["repaired"] * 5),
        ("Ask @a or :b.", {"Ask X1 or X2.": "Frag X1.Oder X2."}, "Frag @a. Oder :b.", []),
        ("%1$sGo on%2$s now", {"X1 Go on X2 now": "Nun X2 weiter X1"}, "Nun %1$sweiter%2$s", ["misplaced"]),
        ("{n, plural, one {a} other {b}", {}, "{n, plural, one {a} other {b}", ["untranslated"]),
        ("Status", {}, "Status", []),
    ],
)
def test_repairs_and_notes(source, script, expected, kinds):
    (result,) = Scripted(script, src_lang="en", tgt_lang="de")(source)
    assert (result["translation_text"], [note["kind"] for note in result["notes"]]) == (expected, kinds)


@pytest.mark.parametrize(
    ("source", "written", "expected"),
    [
        ("It was 2025.", "Es war 2010.", "Es war 2025."),
        ("It costs 1,500.25 now.", "Es kostet 1.600,25 jetzt.", "Es kostet 1.500,25 jetzt."),
        ("We sold 5 million.", "Wir verkauften 5 Milliarden.", "Wir verkauften 5.000.000."),
        ("It is 40 feet.", "Es sind 40 Meter.", "Es sind 40 Fuß."),
        ("It is 40 feet.", "Es sind 15 Meter.", "Es sind 40 Fuß."),
        ("It is 300 square feet.", "Es sind 300 qm.", "Es sind 300 Quadratfuß."),
        ("Take 5 mg now.", "Nimm 5 g jetzt.", "Nimm 5 mg jetzt."),
        ("Come at 4 pm.", "Komm um 4 Uhr.", "Komm um 16:00."),
        ("Come on 3 May.", "Komm am 3 Juni.", "Komm am 3 Mai."),
        ("In 2021 and 2022 it grew.", "Ab dann 2022 wuchs es so.", "Ab dann 2021 und 2022 wuchs es so."),
        # It is lost, made up, of several meanings, or not where the source's became.
        ("We have 12 cats.", "Wir haben viele Katzen.", None),
        ("We have many cats.", "Wir haben 12 Katzen.", None),
        ("It is 5 pounds.", "Es sind 5 Euro.", None),
        ("12 cats live here now.", "Hier leben jetzt Katzen 13.", None),
    ],
)
def test_a_changed_value_is_put_right_or_the_source_stands(source, written, expected):
    (result,) = Scripted(lambda _: written, src_lang="en", tgt_lang="de")(source)
    assert result["translation_text"] == (expected or source)
    assert {note["kind"] for note in result["notes"]} == {"repaired" if expected else "untranslated"}


def test_a_value_is_put_in_as_the_targets_language_writes_it():
    assert text_of(Scripted(lambda _: "Sold 6,000", src_lang="zh", tgt_lang="en"), "售5万") == "Sold 50,000"


def test_a_correct_conversion_is_no_failure():
    pipe = Scripted(lambda _: "Es sind 12 Meter.", src_lang="en", tgt_lang="de")
    assert pipe("It is 40 feet.") == [{"translation_text": "Es sind 12 Meter.", "notes": []}]


def test_a_minus_after_a_year_is_no_ranges_dash():
    pipe = Scripted(lambda _: "Es waren 2022 -0,8 %.", src_lang="en", tgt_lang="de")
    assert pipe("It was -0.8% in 2022.") == [{"translation_text": "Es waren 2022 -0,8 %.", "notes": []}]


def test_a_short_phrase_may_become_one_word_with_low_coverage():
    pipe = Scripted(lambda _: "Démarrage", by_heart=["Démarrage"], tgt_lang="fr")
    assert pipe("Getting started") == [{"translation_text": "Démarrage", "notes": []}]


def test_an_unrelated_sentence_is_written_again_or_the_source_stands():
    review = "Die Mitarbeiter waren freundlich."
    script = {"The bus was late.": review, '"The bus was late."': "„Der Bus kam spät.“"}
    pipe = Scripted(script, by_heart=[review], tgt_lang="de")
    assert pipe("The bus was late.") == [{"translation_text": "Der Bus kam spät.", "notes": []}]
    pipe.script = lambda _: review
    (result,) = pipe("The bus was late.")
    assert (result["translation_text"], result["notes"][0]["kind"]) == ("The bus was late.", "untranslated")


@pytest.mark.parametrize(
    ("language", "source", "written", "left"),
    [
        ("de", "See Share a note to share it again.", "Siehe Share a note to share it again.", "all"),
        ("de", "See Share a note to share it.", "Siehe Share a note, um sie zu teilen.", "Share a note"),
        ("de", "Now please open the file.", "Öffnen Sie jetzt bitte the file.", "the file"),
        ("fr", "Save it and close the window.", "Enregistrez-le et close the window.", "close the window"),
        ("zh", "Save it and close the window.", "保存它 and close the window。", "and close the window"),
        *((code, "Close the window.", "Close the window.", "all") for code in ("no", "hr", "sr", "bs", "sw")),
        ("de", "Sign in", "Sign in", "all"),
        ("de", "Ask the Bank of England.", "Frag die Bank of England.", None),
        ("zh", "Open the file in Microsoft Teams.", "在 Microsoft Teams 中打开该文件。", None),
        ("zh", "Open Terminal", "打开 Terminal", None),
        ("ja", "Open Terminal", "Terminal を開く", None),
        ("ko", "Open Windows Media Player Library", "Windows Media Player Library 열기", None),
        ("sr", "Open Terminal", "Отвори Terminal", None),
        ("sw", "Close the window.", "Funga dirisha.", None),
    ],
)
def test_what_is_left_in_the_sources_language_has_a_note(language, source, written, left):
    (result,) = Scripted(lambda _: written, src_lang="en", tgt_lang=language)(source)
    text = result["translation_text"]
    assert text == (source if left == "all" else written)
    noted = [text[slice(*note["span"])] for note in result["notes"] if note["kind"] == "untranslated"]
    assert noted == ([source if left == "all" else left] if left else [])


def test_a_phrase_that_is_left_is_translated_on_its_own():
    script = {"See Share a note to share it.": "Siehe Share a note, um sie zu teilen.", "Share a note": "Notiz teilen."}
    pipe = Scripted(script, src_lang="en", tgt_lang="de")
    (result,) = pipe("See Share a note to share it.")
    assert result["translation_text"] == "Siehe Notiz teilen, um sie zu teilen."
    assert [(note["kind"], note["span"]) for note in result["notes"]] == [("repaired", [6, 18])]


def test_a_notes_span_is_in_the_whole_output():
    script = {"Good.": "Sehr gut.", "X1 is 40 feet.": "X1 ist 40 Meter."}
    (result,) = Scripted(script, tgt_lang="de")("<p>Good. {name} is 40 feet.</p>")
    assert result["translation_text"][slice(*result["notes"][0]["span"])] == "Fuß"


@pytest.mark.parametrize("written", ["Die Körbe hier", "Der Warenkorb hier", "Des Korbes Rand"])
def test_a_term_that_is_there_is_left_alone(written):
    assert Scripted(lambda _: written)("The basket here", glossary={"Basket": "Korb"}) == [
        {"translation_text": written, "notes": []}
    ]


def test_a_term_in_capitals_matches_only_so():
    assert text_of(Scripted(lambda _: "Es regnet"), "It is raining", glossary={"IT": "EDV"}) == "Es regnet"


def test_a_term_that_is_lacking_is_put_in():
    (result,) = Scripted(lambda _: "Die Tasche hier")("The basket here, no baskets", glossary={"basket": "Korb"})
    assert result["translation_text"][slice(*result["notes"][0]["span"])] == "Korb"
    assert result["translation_text"].count("Korb") == 1


def test_a_term_may_have_a_sign_in_it():
    pipe = Scripted(lambda _: "Unsere Forschung wächst")
    assert text_of(pipe, "Our R&D grows", glossary={"R&D": "F&E"}) == "Unsere F&E wächst"


def test_a_glossary_is_compiled_again_only_when_it_has_changed(tmp_path):
    path = tmp_path / "terms.csv"
    path.write_text("en,de\nbasket,Korb\n")
    assert glossary_of(path, "de", "en") is glossary_of(path, "de", "en") is glossary_of({"basket": "Korb"}, "de", "en")
    path.write_text("en,de\nbasket,Wagen\n")
    assert glossary_of(path, "de", "en").exact == {"basket": "Wagen"}


def languages_of(pipe, **options):
    found = pipe.settings(**options)
    forced = found.generation["forced_bos_token_id"]
    return found.prefix, found.src_lang, forced and pipe.tokenizer.convert_ids_to_tokens(forced)


def test_each_kind_of_model_is_told_its_language(tmp_path):
    tasks = {f"translation_en_to_{code}": {"prefix": f"into {code}: "} for code in ("de", "fr")}
    t5 = pipeline("pointer-translation", tiny.backbone(task_specific_params=tasks), tokenizer=tiny.unigram_tokenizer())
    assert languages_of(t5, tgt_lang="fr-CA") == ("into fr: ", None, None)
    assert languages_of(t5, prefix="fix: ") == ("fix: ", None, None)

    plain = transformers.NllbTokenizer(vocab={t: n for n, t in enumerate(["<s>", "<pad>", "</s>", "<unk>", "▁", "a"])})
    nllb = pipeline("pointer-translation", tiny.backbone("m2m_100", len(plain), pad_token_id=1), tokenizer=plain)
    assert languages_of(nllb, src_lang="de", tgt_lang="zh") == ("", "de", "zho_Hans")
    assert languages_of(nllb, tgt_lang="zh-TW")[2] == "zho_Hant"

    plain = tiny.marian_tokenizer(tmp_path)
    marian = pipeline("pointer-translation", tiny.backbone("marian", len(plain)), tokenizer=plain)
    assert languages_of(marian, tgt_lang="deu") == (">>de<< ", None, None)

    for pipe, has in (t5, "en into de, en into fr"), (nllb, "deu_Latn"), (marian, "de"):
        for options in {}, {"tgt_lang": "kw"}:
            with pytest.raises(ValueError, match=has):
                pipe("a cat", **options)


def test_a_t5_whose_config_lists_no_pairs_is_told_too():
    t5 = pipeline("pointer-translation", tiny.backbone(), tokenizer=tiny.unigram_tokenizer())
    assert languages_of(t5, tgt_lang="de")[0] == "translate English to German: "
    for options in {}, {"tgt_lang": "es"}:
        with pytest.raises(ValueError, match="en into de, en into fr, en into ro"):
            t5("a cat", **options)

    plain = tiny.unigram_tokenizer()
    plain.add_tokens(["<2de>", "<2zh>", "<2zh_Hant>", "<2translate>"])
    madlad = pipeline("pointer-translation", tiny.backbone("t5", len(plain)), tokenizer=plain)
    assert [languages_of(madlad, tgt_lang=code)[0] for code in ("de", "zh-TW")] == ["<2de> ", "<2zh_Hant> "]
    with pytest.raises(ValueError, match=r"Give `tgt_lang`. This model has <2de>, <2zh>, <2zh_Hant>\."):
        madlad("a cat")


def test_a_model_that_cannot_be_told_is_refused_unless_it_needs_no_telling():
    model, tokenizer = tiny.wrapped("bart")
    bart = pipeline("pointer-translation", model, tokenizer=tokenizer)
    for options in {}, {"tgt_lang": "de"}:
        with pytest.raises(ValueError, match="Give the `prefix`"):
            bart("a cat", **options)
    assert languages_of(bart, tgt_lang="de", prefix="")[0] == ""
    with pytest.raises(ValueError, match=r"no language 'de'.* Spanish"):
        bart("a cat", tgt_lang="de", prefix="translate English to Spanish: ")
    model.config.max_target_length = 8  # As training stores it.
    assert languages_of(bart, tgt_lang="de")[0] == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"markup": "rst"}, "'rst'"),
        ({"keep_patterns": ["("]}, r"'\(', which is no regular"),
        ({"keep": [3]}, "3, which is not a string"),
        ({"glossary": {"a": ""}}, "'a': ''"),
        ({"glossary": ["a"]}, "Give a dict"),
        ({"tgt_lang": "12"}, "not a language code"),
        ({"num_beams": 2, "num_return_sequences": 2}, "num_return_sequences"),
    ],
)
def test_bad_arguments_are_named(scripted, options, message):
    with pytest.raises(ValueError, match=message):
        scripted("a cat", **options)


@pytest.mark.pretrained
@pytest.mark.parametrize(
    "text", ["The landlord pays for all repairs of the house.", "The rent of the house is 950 euros."]
)
def test_a_source_that_stands_for_lack_of_room_names_the_limit(text):
    translate = pipeline("pointer-translation", model="google-t5/t5-small", tgt_lang="de")
    (result,) = translate(text, max_new_tokens=3, notes=True)
    assert result["translation_text"] == text
    assert [each["message"].endswith("Raise max_new_tokens for more.") for each in result["notes"]] == [True]


@pytest.mark.pretrained
def test_t5_small():
    translate = pipeline("pointer-translation", model="google-t5/t5-small", tgt_lang="de")
    expected = {
        "The total is {price}.": r"beträgt \{price\}\.",
        "I love my family 👨‍👩‍👧 and my dog 🐶.": "Familie 👨‍👩‍👧 und meinen Hund 🐶",
        "The bus was late. We walked home.": "^Der Bus .* Hause",
        "Visitors were not very friendly.": "waren nicht sehr freundlich",
        "The staff waited an hour for the bus.": "Stunde.* Bus",
        "Dear Anna,\n\nThank you for your letter.": "^Liebe Anna,\n\n.*Brief",
        "<h1>Welcome to our shop</h1>": "^<h1>Willkommen.*</h1>$",
        "This is <b>very</b> good.": "ist <b>sehr</b> gut",
        "PLEASE KEEP THIS DOOR CLOSED": "^BITTE .*TÜR GESCHLOSSEN",
        "The train leaves at 7:45 pm on 03/11/2025.": "19.45 Uhr .*2025",
        "We meet at 4 pm.": "16.00 Uhr",
        "Put it in the basket.": "in den Einkaufswagen",
    }
    results = translate(list(expected), glossary={"basket": "Einkaufswagen"})
    for pattern, result in zip(expected.values(), results, strict=True):
        assert re.search(pattern, result["translation_text"])
    marked = text_of(translate, "This step is **very important** and *cannot* be undone.", markup="markdown")
    assert re.search(r"\*\*sehr wichtig\*\* und \*kann nicht\*", marked)
