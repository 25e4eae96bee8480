"""The page, in a real browser."""

import io
import random
import re
import string

import numpy as np
import pytest
import tiny
from asking import cite_equal_sentences, forcing
from matplotlib.image import imread
from playwright.sync_api import expect

from pgn_hf.alignment.explanation import Example, render
from pgn_hf.alignment.page.records import RecordExample
from pgn_hf.alignment.words import Alignment
from pgn_hf.inference.explanation import explain
from pgn_hf.loading.models import without_copy_head
from pgn_hf.notes import note
from pgn_hf.tasks.answering import AnsweringPipeline, SourceText
from pgn_hf.tasks.generation import PointerGeneratorPipeline
from pgn_hf.text.words import word_spans

END = 1
MARKUP = '</script><b>{{x}}</b> {{ x }} --- &amp; "><img src=x onerror=alert(1)> <!--'


def step(text, span, source_span=None, *, oov=False, id_=9):
    """Copied if it has a `source_span`."""
    parts = {"generated": 0.1, "copied": 0.5} if source_span else {"generated": 0.6, "copied": 0.0}
    return {
        **{"id": id_, "token": text or "</s>", "text": text, "span": span, "oov": oov, "source_span": source_span},
        **{"probability": 0.6, "p_gen": 0.25, "copy_share": parts["copied"] / 0.6},
        "pointer": [{"span": source_span, "weight": 0.7}] if source_span else [],
        "candidates": [
            {"id": id_, "token": text or "</s>"} | parts,
            {"id": 8, "token": " other", "generated": 0.2, "copied": 0.1},
        ],
    }


def example(source, output, tokens, oovs=(), **fields):
    """A token is copied from where the source first has it, and a word is aligned with its first twin."""
    trace, end = [], 0
    for text in tokens:
        start, found = output.index(text, end), source.find(text)
        end = start + len(text)
        trace.append(step(text, [start, end], [found, found + len(text)] if found >= 0 else None, oov=text in oovs))
    read, written = word_spans(source), word_spans(output)
    twins = {source[slice(*span)]: column for column, span in reversed([*enumerate(read)])}
    weights = np.zeros((len(written), len(read)), dtype=np.float16)
    for row, span in enumerate(written):
        weights[row, twins.get(output[slice(*span)], [])] = 0.9
    alignment = Alignment(source, output, read, written, weights)
    return Example(alignment, [*trace, step("", [end, end], id_=END)], **fields)


def four_kinds():
    """`Ärzte` is restored, `in` only generated, `Łódź` copied in part, and `streiken` a translation."""
    notes = [note("repaired", "Restored it.", (0, 5)), note("output_cut", "It was cut.")]
    tokens = ["rzte", "in", "Ł", "ód", "ź", "streiken"]
    row = example("Doctors in Łódź go on strike", "Ärzte in Łódź streiken", tokens, "Łź", notes=notes)
    for at in (1, 3):
        row.trace[at]["copy_share"] = 0.002
    row.alignment.weights[0, 0], row.alignment.weights[3, 3:] = 0.9, [0.25, 0.01, 0.7]
    return row


EXAMPLES = [
    example("👍🏽 𠮷\r\n\0She left Łódź.", "Sie verließ Łódź.", ["Sie", "ver", "ließ", "Ł", "ód", "ź", "."], "Łź"),
    example("他住在北京市。", "北京居民", ["北京", "居", "民"]),
    example("سافرت ليلى إلى القاهرة.", "ليلى في القاهرة", ["ليلى", "في", "ال", "قاهرة"], ["قاهرة"]),
]
# Rows of very different heights, as a browser can't guess them.
MANY = [example("a cat " * (number % 7 * 30 + 1), f"a cat {number}", ["a", "cat", str(number)]) for number in range(40)]
PHONE = {"width": 320, "height": 640}


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, which must then make no request, raise no error and break no rule of its own policy."""
    faults, pages = [], []

    def show(html, **options):
        path = tmp_path / f"{len(pages)}.html"
        path.write_text(html, encoding="utf-8")
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.goto(path.as_uri())
        return page

    yield show
    for page in pages:
        page.close()
    assert not faults


def words(page, number=0):
    return page.locator("article").nth(number).locator(".output > span")


def style(locator, name):
    return locator.evaluate("(node, name) => getComputedStyle(node)[name]", name)


def is_on_top(locator):
    return locator.evaluate("""node => {
        const box = node.getBoundingClientRect();
        return node.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
    }""")


def test_a_records_values_are_named_in_their_source_though_they_overlap(show):
    source = f"𠮷 {MARKUP} Bank of Oslo City" + " and so on" * 300 + " 5 kg"
    texts = {"/a~1b": MARKUP, "/firms/0/name": "Bank of Oslo", "/town": "Oslo City", "/mass": "5", "/all": "5 kg"}
    spans = {name: (source.rindex(text), source.rindex(text) + len(text)) for name, text in texts.items()}
    record = {
        "a/b": MARKUP,
        "firms": [{"name": "Bank of Oslo"}],
        "town": "Oslo City",
        "mass": 5,
        "all": "5 kg",
        MARKUP: None,
    }
    example = RecordExample(source, record | {"kind": "news", "tags": []}, spans, dict.fromkeys(spans, 0.5), [])
    page = show(render([example]).html, viewport={"width": 360, "height": 640})
    assert page.locator(".marked").text_content() == source
    expect(page.locator("mark")).to_have_text([MARKUP, "Bank of ", "Oslo", " City", "5", " kg"])
    names = page.locator(".marked > [data-name]").evaluate_all(
        "all => all.map(n => n.className + ' ' + n.dataset.name)"
    )
    crossing = ["opens firms/0/name", "opens town", "closes firms/0/name", "closes town"]
    assert names == ["closes a/b", *crossing, "closes mass", "closes all"]
    expect(page.locator("td:nth-of-type(1)")).to_contain_text([*texts.values(), "news"])
    expect(page.locator(".notes")).to_have_text(f"Not found: {MARKUP}, tags")
    page.get_by_role("link", name="5", exact=True).click()
    assert is_on_top(page.locator("mark").last) and page.evaluate("document.body.scrollWidth") == 360
    assert len(page.locator(".marked").inner_text()) < 600


def test_hovering_lights_the_source_and_shows_split_bars(show):
    page = show(render(EXAMPLES).html)
    expect(words(page)).to_have_text(["Sie", "verließ", "Łódź", ".", ""])
    expect(words(page, 1)).to_have_text(["北京", "居", "民", ""])

    words(page).nth(2).hover()
    expect(page.locator(".source mark")).to_have_text(["Łódź"])
    expect(page.locator("#panel h3")).to_have_text(["Ł", "ód", "ź"])
    first = page.locator(".step").first
    expect(first.locator(".facts")).to_have_text(["83.3% copied · p_gen 0.250", "pointer on “Ł” 70%"])
    expect(first.locator(".heading")).to_contain_text("OOV · token 1 of 3")
    expect(first.locator(".name")).to_have_text(["Ł", "other"])
    whole = first.locator(".bar").first.bounding_box()["width"]
    shares = [part.bounding_box()["width"] / whole for part in first.locator(".bar > *").all()]
    assert shares == pytest.approx([0.1, 0.5, 0.2, 0.1], abs=0.01)

    words(page, 1).first.hover()
    expect(page.locator(".source mark")).to_have_text(["北", "京"])
    words(page, 1).nth(1).hover()
    expect(page.locator("#panel h3")).to_have_text("居")
    expect(page.locator(".source mark")).to_have_count(0)
    expect(page.locator(".source").nth(1)).to_have_text(EXAMPLES[1].alignment.source)


def test_the_four_kinds_differ_without_colour_and_are_spoken(show):
    page = show(render([four_kinds()]).html, forced_colors="active")
    shown = words(page).all()[:4]
    assert [word.get_attribute("class") for word in shown] == ["restored", "same", "copied", "new"]
    assert len({style(word, "borderStyle") for word in shown}) == 4
    expect(page.locator("h2 small")).to_have_text("1 copied by the head, 1 same as the source, 1 restored, 1 new")
    expect(page.get_by_role("listitem")).to_have_text(["repaired Restored it.", "output_cut It was cut."])
    spoken = "(restored) Ärzte (same as the source) in (copied by the head) Łódź (new) streiken"
    assert spoken in page.locator(".output").aria_snapshot()
    shown[0].focus()
    expect(page.get_by_role("status")).to_have_text("Ärzte: restored. Came from “Doctors” 90%. Restored it.")


def test_a_mark_is_as_strong_as_its_weight(show):
    row = four_kinds()
    # The word is barely copied, and from the place that has the less weight.
    row.trace[5] |= {"copy_share": 0.002, "source_span": [16, 18], "pointer": [{"span": [16, 18], "weight": 0.1}]}
    page = show(render([row]).html)
    words(page).nth(3).hover()
    expect(marks := page.locator(".source mark")).to_have_text(["go", "strike"])
    for name in ("backgroundColor", "borderBottomColor"):
        faint, strong = (float(style(mark, name).split()[-1].strip(")")) for mark in marks.all())
        assert faint < strong


def test_a_clicked_word_is_back_at_the_panel_only_while_in_view(show):
    page = show(render(MANY).html)
    words(page).nth(2).click()
    for row, token in (1, "0"), (30, "30"):
        words(page, row).nth(2).hover()
        expect(page.locator("#panel h3")).to_have_text(str(row))
        page.locator("#panel").hover()
        expect(page.locator(".current")).to_have_text(token)
        expect(page.locator("#panel h3")).to_have_text(token)


def test_escape_clears(show):
    page = show(render(EXAMPLES).html)
    words(page).nth(2).click()
    expect(page.locator(".source mark")).to_have_count(1)
    page.keyboard.press("Escape")
    page.locator("#panel").hover()
    expect(page.locator(".source mark, .current, .step, :focus")).to_have_count(0)
    expect(page.locator(".hint")).to_be_visible()


def test_the_keyboard_reaches_a_long_words_last_token(show):
    page = show(render([example("a", "abcdefghij", "abcdefghij"), *EXAMPLES]).html, viewport=PHONE)
    words(page).first.focus()
    expect(cards := page.locator(".step")).to_have_count(10)
    scrolled = page.evaluate("scrollY")
    for key, focused in ("Enter", cards.first), ("ArrowRight", cards.nth(1)), ("End", cards.last):
        page.keyboard.press(key)
        expect(focused).to_be_focused()
        assert is_on_top(focused.locator(".number").last) and page.evaluate("scrollY") == scrolled
    page.keyboard.press("Escape")
    expect(words(page).first).to_be_focused()


@pytest.mark.parametrize(("shares", "kind"), [([0.9, 0, 0], "same"), ([0, 0.9, 0.9], "copied")])
def test_bytes_show_their_character_and_decide_its_kind_together(show, shares, kind):
    row, names = example("游", "游", "游"), [r"\xe6", r"\xb8", r"\xb8"]
    row.trace[:1] = [
        step(name, [0, 1]) | {"text": "游", "copy_share": share} for name, share in zip(names, shares, strict=True)
    ]
    page = show(render([row]).html)
    expect(words(page).first).to_have_class(kind)
    words(page).first.hover()
    expect(page.locator("#panel h3")).to_have_text(["游"] * 3)
    expect(page.locator(".name.chosen")).to_have_text(names)


def test_a_long_source_has_an_edge_and_shows_that_there_is_more(show):
    source = show(render([example(" \n" * 50, "a", "a")]).html, viewport=PHONE).locator(".source")
    assert style(source, "borderBottomStyle") == "solid"

    def bottom_is_shaded():
        picture = imread(io.BytesIO(source.screenshot()))
        return (picture[-4, 100] != picture[len(picture) // 2, 100]).any()

    assert bottom_is_shaded()
    source.evaluate("node => node.scrollTo(0, node.scrollHeight)")
    assert not bottom_is_shaded()


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_cut_source_shows_where(show, side):
    pipe = PointerGeneratorPipeline(*tiny.wrapped(), device="cpu", prefix="copy ", max_source_length=4)
    pipe.tokenizer.truncation_side = side
    source = " the dog " + "sat " * 200 + "on a mat "
    with pytest.warns(UserWarning) as warned:
        page = show(explain(pipe, source, min_new_tokens=2, max_new_tokens=2).html, viewport=PHONE)
    assert "1 of 1 sources were cut" in str(warned[0].message)
    expect(page.locator(".read")).to_have_text("the dog" if side == "right" else "on a mat")
    page.get_by_role("link", name="see where it was cut").click()
    assert is_on_top(page.locator(".cut"))
    words(page).first.focus()
    expect(page.locator(".read mark").first).to_have_text(re.compile(r"^(the|dog|on|a|mat)$"))
    assert page.locator(".source").text_content() == source


def test_rows_have_anchors_and_a_reload_keeps_the_place(show):
    page = show(render(MANY).html)
    page.get_by_role("link", name="Source 21", exact=True).click()
    url = page.url
    page.goto("about:blank")
    page.goto(url)
    expect(words(page, 20).first).to_be_in_viewport()

    word = words(page, 33).nth(2)
    word.click()
    before = word.bounding_box()
    page.reload()
    expect(page.locator("#panel h3")).to_have_text(word.text_content())
    assert word.bounding_box() == pytest.approx(before, abs=1)


def test_most_letters_set_the_direction(show):
    page = show(render([example("ليلى is my friend", "ليلى is a friend", ["ليلى", "is", "a", "friend"])]).html)
    expect(page.locator("p:dir(rtl)")).to_have_count(0)


def test_the_keyboard_follows_the_reading_direction(show):
    page = show(render(EXAMPLES).html, viewport={"width": 800, "height": 450})
    words(page).first.focus()
    for keys, tokens in [
        *[("ArrowRight", ["ver", "ließ"]), ("End", ["</s>"]), ("Tab Tab", ["北京"])],
        *[("Tab Tab", ["ليلى"]), ("ArrowLeft", ["في"]), ("ArrowLeft", ["ال", "قاهرة"])],
    ]:
        for key in keys.split():
            page.keyboard.press(key)
        expect(page.locator("#panel h3")).to_have_text(tokens)
        assert is_on_top(page.locator(".current"))
    expect(page.locator(".source mark")).to_have_text("القاهرة")
    assert words(page, 2).first.bounding_box()["x"] > words(page, 2).nth(1).bounding_box()["x"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_from_each_colour(show, scheme):
    def luminance(colour):
        channels = (int(value) / 255 for value in colour.strip("rgb()").split(","))
        return sum(weight * value**2.2 for weight, value in zip((0.2126, 0.7152, 0.0722), channels, strict=True))

    page = show(render([four_kinds()]).html, color_scheme=scheme)
    colours = [style(page.locator(name).last, "backgroundColor") for name in ("body", ".copied", ".same", ".restored")]
    ink = luminance(style(words(page).first, "color"))
    assert len(set(colours)) == 4
    assert (ink > 0.5) == (scheme == "dark")
    for paper in map(luminance, colours):
        assert (max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) > 7


def test_a_narrow_window_keeps_the_word_and_its_source_in_view(show):
    url = "https://" + "x" * 200
    source = "Some words. " * 300 + f"Łódź {url}"
    tokens = [url, *["filler"] * 200, "Łódź"]
    page = show(render([example(source, " ".join(tokens), tokens)]).html, viewport=PHONE)
    words(page).first.focus()
    for key in ("End", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator(".source mark")).to_have_text("Łódź")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    for name in (".source mark", ".current", "#panel h3"):
        assert is_on_top(page.locator(name)), name


def test_what_is_lit_comes_out_from_under_the_panel(show):
    page = show(render([example("a\n" * 12 + "cat" + "\na" * 20, "cat", ["cat"])]).html)
    words(page).first.hover()
    assert is_on_top(page.locator(".source mark"))


def test_markup_stays_text(show):
    row = example(MARKUP * 2, MARKUP, [MARKUP], notes=[note("repaired", MARKUP, (0, 1))], read=(0, len(MARKUP)))
    page = show(render([row]).html)
    words(page).first.focus()
    for name in ("#panel h3", ".name.chosen", "#about strong", ".read", ".unread", ".output", ".notes span"):
        expect(page.locator(name)).to_have_text(MARKUP)
    expect(page.locator("b, img")).to_have_count(0)


@pytest.mark.filterwarnings("ignore:.*cut at the length limit")
def test_a_model_without_a_head_shows_its_alignment(show):
    pipe = PointerGeneratorPipeline(*without_copy_head(tiny.backbone(), tiny.unigram_tokenizer()), device="cpu")
    cat = pipe.tokenizer.convert_tokens_to_ids("▁cat")
    page = show(explain(pipe, "cat", prefix_allowed_tokens_fn=lambda *_: [cat], max_new_tokens=1).html)
    page.locator(".output .same").hover()
    expect(page.locator(".source mark")).to_have_text("cat")
    expect(page.locator(".step")).to_have_count(0)


@pytest.mark.filterwarnings("ignore:.*cut at the length limit")
def test_a_models_pages_work_side_by_side_in_a_notebook(show):
    pipe = PointerGeneratorPipeline(*tiny.wrapped(), device="cpu")
    options = {
        "force_p_gen": 0,
        "max_new_tokens": 3,
        "suppress_tokens": [END, pipe.tokenizer.convert_tokens_to_ids("▁")],
    }
    page = show(
        "<meta charset=utf-8>" + "".join(explain(pipe, text, **options)._repr_html_() for text in ("李", "京都"))
    )
    for frame, text in zip(page.frames[1:], ("李", "京都"), strict=True):
        frame.get_by_role("link", name="Source 1").click()
        words(frame).first.click()
        expect(frame.locator(".source mark")).to_have_text([*text])
        expect(frame.locator(".output")).to_have_text(text * 3)


@pytest.fixture(scope="module")
def large_page():
    """Harder to pack than a real one: random words, all apart, each with five likely candidates and three places."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8))) for _ in range(30_000)]
    examples = []
    for _ in range(100):
        tokens = rng.sample(vocabulary, 400)
        examples.append(row := example(" ".join(rng.sample(tokens, 400)), " ".join(tokens), tokens))
        for item, weights in zip(row.trace[:-1], row.alignment.weights, strict=True):
            item["p_gen"], item["copy_share"], item["pointer"][0]["weight"] = (rng.random() for _ in range(3))
            for column in weights.argmax(), *rng.sample(range(400), 2):
                weights[column] = rng.uniform(0.1, 0.33)
            item["candidates"] = [
                {"id": 9 + rank, "token": token, "generated": rng.random() / 10, "copied": rng.random() / 10}
                for rank, token in enumerate([item["text"], *rng.sample(vocabulary, 4)])
            ]
    return render(examples).html


def test_a_hundred_long_examples_stay_under_five_megabytes(large_page):
    assert len(large_page.encode()) < 5_000_000


def test_a_hover_unpacks_only_its_own_example(show, large_page):
    page = show(large_page)
    word = words(page, 99).nth(399)
    word.hover()
    expect(page.locator(".source mark").get_by_text(word.text_content(), exact=True)).to_be_visible()
    assert page.evaluate("examples.size") == 1


def test_a_summarys_sentence_lights_all_of_its_support_in_a_long_source(show):
    source = "\n\n".join(f"Fact {number} is so." for number in range(300))
    read = [found.span() for found in re.finditer(r"Fact (?:0|29[6-9]) is so\.", source)]
    weights = np.array([[1, 0, 0, 0, 0], [0, 0.25, 0.25, 0.25, 0.25]])
    alignment = Alignment(source, "One is so. Four are so.", read, [(0, 10), (11, 23)], weights)
    page = show(render([Example(alignment, by_sentence=True)]).html)
    words(page).nth(1).hover()
    expect(page.locator(".source mark")).to_have_text([f"Fact {number} is so." for number in range(296, 300)])
    assert is_on_top(page.locator(".source mark").first)


@pytest.mark.parametrize("hidden", ["display: none", "width: 0"])
def test_a_page_that_loads_unseen_opens_with_its_first_citation_in_view(show, hidden):
    source = "Some words. " * 200 + "It is so." + " Some words." * 200
    alignment = Alignment(source, "Sure. So it is.", [(2400, 2409)], [(0, 5), (6, 15)], np.array([[0.0], [1.0]]))
    page = show(f'<div style="{hidden}">{render([Example(alignment, by_sentence=True)])._repr_html_()}</div>')
    page.frames[1].evaluate("unpack(document.querySelector('article'))")  # Lets the script run to its end.
    page.locator("div").evaluate("node => node.removeAttribute('style')")
    expect(page.frame_locator("iframe").locator(".source mark")).to_be_in_viewport()


def test_an_answers_sentence_lights_its_citations_under_their_documents_names(show, monkeypatch):
    cite_equal_sentences(monkeypatch)
    ask = AnsweringPipeline(*tiny.wrapped(max_target_length=64, max_oovs=32), device="cpu")
    first = SourceText("👍🏽 𠮷.\r\nThe cat sat." + "\n" * 60, MARKUP, lambda _: 1)
    row = {"question": MARKUP, "documents": [first, "", "The cat sat. A dog went."]}
    with pytest.warns(UserWarning, match="lacks"):
        page = show(explain(ask, row, **forcing(ask.tokenizer, "The cat sat. A dog went. It is so.")).html)
    expect(page.locator(".question")).to_have_text(MARKUP)
    expect(page.get_by_role("heading", level=3)).to_have_text([MARKUP, "Document 2", "Document 3"])
    for number, marks in (1, [[], [], ["A dog went."]]), (0, [["The cat sat."], [], ["The cat sat."]]), (2, [[]] * 3):
        words(page).nth(number).hover()
        for document, texts in zip(page.locator(".document").all(), marks, strict=True):
            expect(document.locator("mark")).to_have_text(texts)
        assert number == 2 or is_on_top(page.locator(".source mark").first)
    expect(page.locator("#about")).to_contain_text("rests on no sentence")
    assert page.locator(".read").last.text_content() == row["documents"][2]
