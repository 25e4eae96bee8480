"""The models are random and are made to write given tokens. Their attention is replaced where a test depends on it."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import pipeline

import pgn_hf
from pgn_hf.alignment import aligner, restoration
from pgn_hf.alignment.copies import possible_copies
from pgn_hf.cli import main

pytestmark = pytest.mark.filterwarnings(r"ignore:\d+ of \d+ outputs")


@pytest.fixture(scope="module")
def fresh():
    return tiny.wrapped(trained=False)


@pytest.fixture(scope="module")
def uncased():
    tokenizer = tiny.uncased_wordpiece_tokenizer()
    return pgn_hf.add_copy_head(tiny.backbone("bart", vocab_size=len(tokenizer)), tokenizer)


@pytest.fixture
def looks_at(monkeypatch):
    """Every token looks evenly at the source's tokens, or at those of one of its words."""

    def set_attention(word=""):
        def token_attention(model, tokenizer, rows):
            for row in rows:
                at = row.source.index(word)
                chosen = [start < end and (not word or at < end <= at + len(word)) for start, end in row.offsets]
                yield np.tile(np.array(chosen, dtype=np.float32) / sum(chosen), (len(row.ids), 1))

        monkeypatch.setattr(aligner, "token_attention", token_attention)

    set_attention()
    return set_attention


def ids_of(tokenizer, source, written):
    """`☃` is `<unk>`, and an OOV of the source is its slot."""
    return tokenizer(source, text_target=written, verbose=False)["labels"]


def restored(pair, source, written, **options):
    (result,) = pgn_hf.restore(*pair, [source], [[0, *ids_of(pair[1], source, written)]], **options)
    text = result["generated_text"]
    return text, [(note["kind"], text[slice(*note["span"])]) for note in result["notes"]]


def forced(pair, source, written, **options):
    ids = ids_of(pair[1], source, written)
    options["prefix_allowed_tokens_fn"] = lambda _, done: [ids[min(len(done), len(ids)) - 1]]
    return pipeline("pointer-generator", model=pair[0], tokenizer=pair[1])(source, notes=True, **options)[0]


@pytest.mark.parametrize(
    ("source", "written", "right", "repaired"),
    [
        ("by Jiří Dvořk", "Ji Dvo☃k", "Jiří Dvořk", ["Jiří", "Dvořk"]),
        ("in Łódź", "in źódŁ", "in Łódź", ["Łódź"]),
        ("Dvor\u030ck", "Dvok", "Dvor\u030ck", ["Dvor\u030ck"]),
        ("is 你好，世界！", "你好,世界! was", "你好，世界！ was", ["，", "！"]),
        ("５ km² Foo™ …", "5 km2 FooTM ...", "５ km² Foo™ …", ["５", "km²", "Foo™", "…"]),
        ("5\u00a0km", "5 km", "5\u00a0km", ["5\u00a0km"]),
        ("a {name}", "☃name☃", "{name}", ["{name}"]),
        ("to 王 and", "to and", "to 王 and", ["to 王 and"]),
        ("met 王", "☃ was", "王 was", ["王"]),
    ],
)
def test_a_copy_gets_the_sources_characters(fresh, looks_at, source, written, right, repaired):
    assert restored(fresh, source, written) == (right, [("repaired", word) for word in repaired])


@pytest.mark.parametrize(
    ("source", "written"),
    [
        ("Dvořk the Cat", "Dvork The cat"),  # The model could have kept these, so it meant the change.
        ("我爱Python编程", "Python"),
        ("a {name} is", "a name"),
        ("北京，２０１９年", "Beijing, 2019"),
        ("é\na  cat\u00a0 dog", "é a cat dog"),
        ("met 王 and", "王 met and"),
        ("met 王", "王s dog"),
    ],
)
def test_what_the_model_meant_is_left(fresh, looks_at, source, written):
    assert restored(fresh, source, written, language="de") == (written, [])


def test_a_trained_head_gets_its_letters_but_not_the_words_that_it_left_out(looks_at):
    assert restored(tiny.wrapped(), "Łódź met 王 and", "ód met and")[0] == "Łódź met and"


def test_the_alignment_tells_a_copy_from_a_translation(fresh, looks_at):
    for word, right in ("Šin", "Šin"), ("Čin", "Čin"), ("into", "in"):
        looks_at(word)
        assert restored(fresh, "Šin Čin into", "in")[0] == right


def test_an_uncased_tokenizer_gets_case_and_spacing_back(uncased, looks_at):
    assert restored(uncased, "an iPhone X.Pro", "iphone x. pro was")[0] == "iPhone X.Pro was"
    assert restored(uncased, "The cat, the dog", "the dog, the cat")[0] == "the dog, The cat"


@pytest.mark.parametrize(
    ("written", "language", "right"),
    [
        ("Speichern Sie Ihre ☃bung.", None, "Speichern Sie Ihre Übung."),
        ("☃kosystemdienstleistungsbilanz", "de_DE", "Ökosystemdienstleistungsbilanz"),
        ("☃l王", "German", "Öl王"),
        ("王l, 王, Stra☃e", "de", "Öl, 王, Straße"),
        ("王tes-vous 王?", None, "Êtes-vous 王?"),
        ("王, le C☃UR de sa s☃ur. ☃uvre", "fra_Latn", "王, le CŒUR de sa sœur. Œuvre"),
        ("☃ ce jour, 王", "fr", "À ce jour, 王"),
    ],
)
def test_a_letter_of_the_target_language_comes_from_its_word_list(fresh, looks_at, written, language, right):
    looks_at("you")
    text, notes = restored(fresh, "you 王", written, language=language)
    assert text == right and {kind for kind, _ in notes} == {"repaired"}


@pytest.mark.parametrize(("word", "language"), [("x☃qz", "de"), ("c☃ur", "de"), ("c☃ur", "sw")])
def test_a_letter_that_is_not_sure_gets_a_note(fresh, word, language):
    left = word.replace("☃", "")
    assert restored(fresh, "a", f"a {word} a", language=language) == (f"a {left} a", [("letter_missing", left)])


def test_a_broken_copy_gets_no_letter_from_the_list(fresh, looks_at):
    assert restored(fresh, "Oʻzbekiston", "☃zbekiston", language="de") == (
        "zbekiston",
        [("letter_missing", "zbekiston")],
    )


def test_a_lost_word_takes_its_space_with_it(fresh, looks_at):
    assert restored(fresh, "Łódź", "ód ☃ a ☃, a", language="sw")[0] == "Łódź a, a"


def test_a_loop_on_unk_is_one_copy_and_one_note(fresh, looks_at):
    assert restored(fresh, "王", "☃ ☃ ☃ ☃") == ("王", [("repaired", "王"), ("letter_missing", "")])


def test_a_row_with_nothing_to_restore_gets_no_pass_and_no_word_list(fresh, monkeypatch):
    monkeypatch.setattr(restoration, "spell", lambda *_: pytest.fail("A word list was read."))
    monkeypatch.setattr(aligner, "token_spans", lambda *_: pytest.fail("A row was aligned."))
    for source, written in ("a café", "the café"), ("in Łódź, 王", "王 sat in Łódź"), ("５ cats", "a dog"):
        assert restored(fresh, source, written) == (written, [])


@pytest.mark.parametrize("beams", [1, 2])
def test_the_pipeline_restores_unless_told_not_to(fresh, looks_at, beams):
    on, off = (forced(fresh, "Łódź", "☃ód☃ x☃qz", num_beams=beams, **given) for given in ({}, {"restore": False}))
    assert (on["generated_text"], off["generated_text"]) == ("Łódź xqz", "ód xqz")
    assert [(note["kind"], note["span"]) for note in on["notes"]] == [("repaired", [0, 4]), ("letter_missing", [5, 8])]
    assert [(note["kind"], note["span"]) for note in off["notes"]] == [
        ("letter_missing", [0, 2]),
        ("letter_missing", [3, 6]),
    ]


@settings(max_examples=15)
@given(
    st.lists(st.sampled_from(["ód", "☃ód☃", "Łd", "cat", "km2", "☃", "王", ",", "a☃"]), max_size=5),
    st.sampled_from(["", " "]),
)
def test_the_traces_spans_make_up_the_repaired_text(fresh, words, space):
    result = forced(fresh, "Łódź cat 王， km²", space.join(words), trace=True, language="sw")
    text, steps = result["generated_text"], result["trace"]
    assert all(text[slice(*step["span"])] == step["text"] for step in steps)
    written = "".join("".join(step["text"].split()) for step in steps)
    assert written.replace("王", "") == "".join(text.split()).replace("王", "")  # A skipped word is no token's.
    assert all(0 <= note["span"][0] <= note["span"][1] <= len(text) for note in result["notes"] if note["span"])


def test_the_guard_has_the_last_word(fresh, looks_at):
    result = forced(fresh, "５ Łódź", "das ☃l 5 ód", language="de", verbatim_terms=["Öl"])
    assert result["generated_text"] == ""
    assert ["'das öl ５ Łódź'" in note["message"] for note in result["notes"] if note["kind"] == "left_out"] == [True]


def test_a_task_gets_the_alignment_of_the_final_text_from_the_same_pass(fresh, monkeypatch):
    model, tokenizer = fresh
    pipe, passes = pipeline("pointer-generator", model=model, tokenizer=tokenizer, tuned=False), []
    pgn_hf.align(model, tokenizer, ["a"], ["a"])  # The heads are chosen once.
    ids = ids_of(tokenizer, "Łódź", "ód cat")
    chosen = pipe.settings(prefix_allowed_tokens_fn=lambda _, done: [ids[len(done) - 1]])
    with (
        model.backbone.get_encoder().register_forward_hook(lambda *_: passes.append("encoder")),
        model.get_decoder().register_forward_hook(lambda *call: passes.append(call[2].last_hidden_state.shape[1])),
    ):
        (output,), (empty,) = pipe.generator.write(map(chosen.prompt, ["Łódź", ""]), replace(chosen, align=True))
    assert [each for each in passes if each != 1] == ["encoder", len(output.ids)]
    assert output.alignment.output == output.text == "Łódź cat"
    assert output.alignment.output_words == [(0, 4), (5, 8)] and empty.alignment.project((0, 0)) is None


def test_restore_takes_what_generate_returns(fresh):
    model, tokenizer = fresh
    options = {"num_beams": 2, "num_return_sequences": 2, "max_new_tokens": 6}
    sequences = model.generate(**tiny.batch(tokenizer), **options, return_dict_in_generate=True)
    piped = pipeline("pointer-generator", model=model, tokenizer=tokenizer)(tiny.SOURCES, **options)
    texts = [result["generated_text"] for result in pgn_hf.restore(model, tokenizer, tiny.SOURCES, sequences)]
    assert texts == [result["generated_text"] for results in piped for result in results]
    with pytest.raises(ValueError, match="3 sources and 2 sequences"):
        pgn_hf.restore(model, tokenizer, tiny.SOURCES, sequences.sequences[:2])


@pytest.mark.pretrained
def test_t5_with_the_command(capsys):
    right = {
        "Save your changes.": "Speichern Sie Ihre Änderungen.",
        "Doctors in Łódź are on strike.": "Ärzte in Łódź sind im Streik.",
        "The sign says 你好，世界！ in red.": "Das Zeichen sagt 你好，世界！ in Rot.",
        "He won the prize.\u200b[1]": "Er hat den Preis gewonnen.\u200b[1]",
    }
    command = ["generate", "--model", "google-t5/t5-small", "--prefix", "translate English to German: ", *right]
    main(command)
    assert capsys.readouterr().out.splitlines() == list(right.values())
    main([*command[:6], "--no-restore"])
    assert capsys.readouterr().out == "Speichern Sie Ihre nderungen.\n"


def test_a_loop_on_a_repetitive_source_has_few_possible_copies(fresh):
    copies = possible_copies(fresh[1], "ｃａｔ " + "…" * 3000, "cat " + "." * 3000, skips=True)
    assert [copy.edit.new for copy in copies] == ["ｃａｔ"]
