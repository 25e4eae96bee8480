"""The page, in a real browser. These skip where `chromium` is not on PATH."""

import random
import shutil
import string

import pytest
import tiny
from playwright.sync_api import expect, sync_playwright

from pgn_hf.alignment.explanation import render
from pgn_hf.inference.explanation import explain
from pgn_hf.inference.pipeline import PointerGeneratorPipeline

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


def example(source, output, tokens, oovs=()):
    """A token is copied from where the source first has it."""
    trace, end = [], 0
    for text in tokens:
        start, found = output.index(text, end), source.find(text)
        end = start + len(text)
        trace.append(step(text, [start, end], [found, found + len(text)] if found >= 0 else None, oov=text in oovs))
    return source, {"generated_text": output, "trace": [*trace, step("", [end, end], id_=END)]}


EXAMPLES = [
    example("👍🏽 𠮷\r\n\0She left Łódź.", "Sie verließ Łódź.", ["Sie", "ver", "ließ", "Ł", "ód", "ź", "."], "Łź"),
    example("他住在北京市。", "北京居民", ["北京", "居", "民"]),
    example("سافرت ليلى إلى القاهرة.", "ليلى في القاهرة", ["ليلى", "في", "ال", "قاهرة"], ["قاهرة"]),
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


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


def test_hovering_lights_the_source_and_shows_split_bars(show):
    page = show(render(EXAMPLES, [END]).html)
    expect(words(page)).to_have_text(["Sie", "verließ", "Łódź", ".", ""])
    expect(words(page, 1)).to_have_text(["北京", "居", "民", ""])
    expect(page.locator(".output .oov")).to_have_text(["Ł", "ź", "قاهرة"])

    words(page).nth(2).hover()
    expect(page.locator(".source mark.from")).to_have_text(["Ł", "ód", "ź"])
    expect(page.locator("#panel h3")).to_have_text(["Ł", "ód", "ź"])
    first = page.locator(".step").first
    expect(first.locator(".facts")).to_have_text("83.3% copied · p_gen 0.250")
    expect(first.locator(".heading")).to_contain_text("OOV · token 1 of 3")
    expect(first.locator(".name")).to_have_text(["Ł", "other"])
    whole = first.locator(".bar").first.bounding_box()["width"]
    shares = [part.bounding_box()["width"] / whole for part in first.locator(".bar > *").all()]
    assert shares == pytest.approx([0.1, 0.5, 0.2, 0.1], abs=0.01)

    words(page, 1).first.hover()
    expect(page.locator(".source mark")).to_have_text(["北京"])
    words(page, 1).nth(1).hover()
    expect(page.locator("#panel h3")).to_have_text("居")
    expect(page.locator(".source mark")).to_have_count(0)
    expect(page.locator(".source").nth(1)).to_have_text(EXAMPLES[1][0])


def test_a_clicked_word_is_back_when_the_mouse_reaches_the_panel(show):
    page = show(render(EXAMPLES, [END]).html)
    words(page).first.click()
    words(page, 1).first.hover()
    expect(page.locator("#panel h3")).to_have_text("北京")
    page.locator("#panel").hover()
    expect(page.locator("#panel h3")).to_have_text("Sie")


def test_most_letters_set_the_direction_and_a_cut_source_is_marked(show):
    source, result = example("ليلى is my friend", "ليلى is a friend", ["ليلى", "is", "a", "friend"])
    page = show(render([(source, result), (source, result | {"source_truncated": True})], [END]).html)
    expect(page.locator("p:dir(rtl)")).to_have_count(0)
    expect(page.locator(".reads h2")).to_have_text(["Source 1", "Source 2 too long: the model read only part of it"])


def test_the_keyboard_follows_the_reading_direction(show):
    page = show(render(EXAMPLES, [END]).html)
    for key, tokens in [
        *[("Tab", ["Sie"]), ("ArrowRight", ["ver", "ließ"]), ("End", ["</s>"]), ("Tab", ["北京"])],
        *[("Tab", ["ليلى"]), ("ArrowLeft", ["في"]), ("ArrowLeft", ["ال", "قاهرة"])],
    ]:
        page.keyboard.press(key)
        expect(page.locator("#panel h3")).to_have_text(tokens)
    expect(page.locator(".source mark.from")).to_have_text(["ال", "قاهرة"])
    assert words(page, 2).first.bounding_box()["x"] > words(page, 2).nth(1).bounding_box()["x"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_from_both_colours(show, scheme):
    def luminance(colour):
        channels = (int(value) / 255 for value in colour.strip("rgb()").split(","))
        return sum(weight * value**2.2 for weight, value in zip((0.2126, 0.7152, 0.0722), channels, strict=True))

    page = show(render(EXAMPLES, [END]).html, color_scheme=scheme)
    colours = [style(page.locator(name).first, "backgroundColor") for name in ("body", ".output .g", ".output .c")]
    ink = luminance(style(words(page).first, "color"))
    assert len(set(colours)) == 3
    assert (ink > 0.5) == (scheme == "dark")
    for paper in map(luminance, colours):
        assert (max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) > 7


def test_a_narrow_window_keeps_the_word_and_its_source_in_view(show):
    url = "https://" + "x" * 200
    source = "Some words. " * 300 + f"Łódź {url}"
    tokens = [url, *["filler"] * 200, "Łódź"]
    page = show(render([example(source, " ".join(tokens), tokens)], [END]).html, viewport={"width": 320, "height": 640})
    words(page).first.focus()
    for key in ("End", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator(".source mark")).to_have_text("Łódź")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    on_top = """node => {
        const box = node.getBoundingClientRect();
        return node.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
    }"""
    for name in (".source mark", ".current", "#panel h3"):
        assert page.locator(name).evaluate(on_top), name


def test_markup_stays_text(show):
    page = show(render([example(MARKUP, MARKUP, [MARKUP], [MARKUP])], [END]).html)
    page.keyboard.press("Tab")
    for name in (".source mark", ".output", "#panel h3", ".name.chosen"):
        expect(page.locator(name)).to_have_text(MARKUP)
    expect(page.locator("b, img")).to_have_count(0)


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
        words(frame).first.focus()
        expect(frame.locator(".source mark.from")).to_have_text(text)
        expect(frame.locator(".output")).to_have_text(text * 3)


@pytest.fixture(scope="module")
def large_page():
    """Harder to pack than a real one: random words, all apart, each with five likely candidates and three places."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8))) for _ in range(30_000)]
    examples = []
    for _ in range(100):
        tokens = rng.sample(vocabulary, 400)
        source, result = example(" ".join(rng.sample(tokens, 400)), " ".join(tokens), tokens)
        spans = [item["source_span"] for item in result["trace"][:-1]]
        for item in result["trace"][:-1]:
            item["p_gen"], item["copy_share"] = rng.random(), rng.random()
            item["pointer"] = [
                {"span": span, "weight": rng.random() / 3} for span in [item["source_span"], *rng.sample(spans, 2)]
            ]
            item["candidates"] = [
                {"id": 9 + rank, "token": token, "generated": rng.random() / 10, "copied": rng.random() / 10}
                for rank, token in enumerate([item["text"], *rng.sample(vocabulary, 4)])
            ]
        examples.append((source, result))
    return render(examples, [END]).html


def test_a_hundred_long_examples_stay_under_five_megabytes(large_page):
    assert len(large_page.encode()) < 5_000_000


def test_a_hover_unpacks_only_its_own_example(show, large_page):
    page = show(large_page)
    word = words(page, 99).nth(399)
    word.hover()
    expect(page.locator(".source mark.from")).to_have_text(word.text_content())
    assert page.evaluate("examples.size") == 1
