"""The server's page, in a real browser, as its reader sees it."""

import io
import re
import threading
import time
from contextlib import ExitStack

import pytest
import tiny
import torch
from asking import cite_equal_sentences, forcing
from matplotlib.image import imread
from playwright.sync_api import expect
from scripted import Scripted
from serving import running, until

from pgn_hf.deploy.serving.service import TASKS, Service
from pgn_hf.engine import turns

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PHONE, DESKTOP = {"width": 360, "height": 600}, {"width": 1000, "height": 700}
MARKUP = '</script><b>{{x}}</b> &amp; "><img src=x onerror=alert(1)> 京都'
FILLER = "The cat sat on the mat.\n" * 70


def service(task, says=None, **options):
    pipe = TASKS[task].pipeline(*tiny.wrapped(max_target_length=64, max_oovs=32), device="cpu")
    return Service(task, pipe, (forcing(pipe.tokenizer, says) if says else {"max_new_tokens": 4}) | options)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def visit(tab):
    """Opens a service's page, which must then raise no error, break no rule of its policy and ask no other server."""
    faults = []

    def visit(service, viewport=DESKTOP, **settings):
        tab.client = stack.enter_context(running(service, **settings))
        tab.set_viewport_size(viewport)
        tab.goto(str(tab.client.base_url))
        return tab

    listeners = {
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: faults.append(dialog),
        "console": lambda line: "Failed to load resource" in line.text or faults.append(line),
        "request": lambda request: request.url.startswith(str(tab.client.base_url)) or faults.append(request),
    }
    with ExitStack() as stack:
        for event, listener in listeners.items():
            tab.on(event, listener)
            stack.callback(tab.remove_listener, event, listener)
        yield visit
    assert not faults


def run(page, **fields):
    for name, value in fields.items():
        page.locator(f"[name={name}]").fill(value)
    page.keyboard.press("Control+Enter")
    return page.frame_locator("iframe")


def assert_seen(locator):
    """Its first line is in the window, nothing covers or clips it, and the screen has more than one colour there."""
    expect(locator).to_be_in_viewport()
    page, box = locator.page, locator.bounding_box()
    assert 0 <= box["y"] < page.viewport_size["height"] - 10 and box["x"] + box["width"] <= page.viewport_size["width"]
    assert locator.evaluate("""node => {
        const [{ x, y, width, height }] = node.getClientRects();
        return node.contains(document.elementFromPoint(x + width / 2, y + Math.min(height / 2, 10)));
    }""")
    until(lambda: imread(io.BytesIO(page.screenshot(clip=box))).std((0, 1)).max() > 0.02)


def test_a_result_after_an_error_is_drawn_and_no_run_adds_to_the_history(visit):
    page = visit(Service("translate", Scripted({"A cat.": "Eine Katze.", "A dog.": "Ein Hund."}), {}))
    history, alert = page.evaluate("history.length"), page.get_by_role("alert")
    assert_seen(run(page, text="A cat.").get_by_text("Katze"))
    run(page, text=f"a {'<b>' * 200}cat{'</b>' * 200}")
    expect(alert).to_have_text("The text: tags are nested over the limit of 100 deep.")
    expect(page.locator("iframe")).to_have_count(0)
    assert_seen(run(page, text="A dog.").get_by_text("Hund"))
    expect(alert).to_be_empty()
    assert_seen(run(page, text="A cat.").get_by_text("Katze"))
    assert page.evaluate("history.length") == history


def test_a_word_of_a_long_translation_lights_its_own_sentence(visit):
    script = {"Her 50th birthday came.": "Ihr 50. Geburtstag kam.", "The cat sat.": "Die Katze saß."}
    page = visit(Service("translate", Scripted(script), {}))
    result = run(page, text="Her 50th birthday came. The cat sat.\n" * 30)
    result.get_by_text("Katze").nth(25).click()
    expect(mark := result.locator(".source mark")).to_have_text("cat")
    assert mark.evaluate("mark => mark.previousSibling.textContent").count("\n") == 25
    assert_seen(mark)


def test_errors_are_in_plain_words_and_lead_to_their_field(visit):
    translator = Scripted(str)
    page = visit(Service("translate", translator, {}), PHONE, token="sesame", max_body_size=12_000)
    for fields, message, field in [
        ({"text": " \n\u3000\u200b"}, "Type or paste a text first.", "text"),
        ({"text": "A cat."}, "This server needs its token.", "token"),
        ({"token": "芝麻"}, "That token is wrong.", "token"),
        ({"token": "sesam"}, "That token is wrong.", "token"),
        ({"token": " sesame ", "language": "中文"}, "Give the language as a code", "language"),
        ({"language": "Elvish"}, "'Elvish' is not a language code", "language"),
        (
            {"language": "", "text": "𠮷a" * 1000 + "a" * 3002},
            "5,002 of 5,000 characters. Take out at least 2 ",
            "text",
        ),
        ({"text": "京" * 4500}, re.compile(r"13\.6 of 12 kB\. Take out at least 5\d\d characters"), "text"),
    ]:
        run(page, **fields)
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(page.locator("[aria-invalid]:focus")).to_have_attribute("name", field)
    assert_seen(page.get_by_role("alert"))
    assert not translator.read

    translator.script = lambda _: 1 / 0
    run(page, text="A cat.")
    expect(page.get_by_role("alert")).to_contain_text("Something went wrong on the server.")
    page.client.batcher.max_queue = 0
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("The server is busy.")
    page.route("**/explain", lambda route: route.abort(), times=1)
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("The server can't be reached.")


def test_a_long_text_shows_its_progress_and_cancelling_stops_the_work(visit):
    holds = threading.Event()

    def hold(_, scores):
        while holds.is_set() and turns.count()["characters"]:
            time.sleep(0.01)
            turns.pause()
        return scores

    page = visit(service("summarize", logits_processor=[hold], batch_size=1, max_source_length=64), PHONE)
    holds.set()
    for cancel in lambda: page.keyboard.press("Escape"), page.get_by_role("button", name="Cancel").click:
        run(page, text=FILLER[:480])
        expect(status := page.get_by_role("status")).to_have_text(re.compile(r"Working… [1-4]\d%"))
        assert_seen(page.get_by_role("progressbar"))
        cancel()
        expect(status).to_have_text("Cancelled.")
        until(lambda: not page.client.batcher.running)
    expect(page.get_by_role("button", name="Summarize")).to_be_focused()
    holds.clear()
    assert_seen(run(page).locator(".output"))


def test_on_a_phone_the_output_is_on_screen_and_text_stays_text(visit):
    page = visit(service("generate", "the dog sat"), PHONE)
    result = run(page, text=(text := f"{MARKUP}\n{FILLER[:400]}"))
    assert_seen(word := result.locator(".output").get_by_text("dog"))
    assert result.locator(".source").text_content() == text
    expect(result.locator("main b, main img")).to_have_count(0)
    word.click()
    assert_seen(result.locator(".step h3").first)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_an_answer_deep_in_a_long_text_is_marked_on_screen(visit):
    page = visit(service("extract", "dog", threshold=0.0, num_beams=1, max_source_length=2000), PHONE)
    for before in FILLER, "京" * 600, "a\n" * 40:
        result = run(page, text=(text := f"{before} a dog went.\n{FILLER[:200]}"), question="Who went?")
        expect(result.locator("mark")).to_have_text("dog")
        assert_seen(result.locator("mark"))
        assert result.locator(".marked").text_content() == text


def finding_dogs(**options):
    """Its model writes `dog` wherever the record's form lets it."""
    dog = torch.tensor(tiny.unigram_tokenizer().convert_tokens_to_ids("▁dog"))
    prefers = [lambda _, scores: scores.index_fill(1, dog, 1000)]
    return service("extract", threshold=0.0, max_new_tokens=24, logits_processor=prefers, **options)


def test_a_server_with_a_schema_shows_it_and_asks_no_question(visit):
    page = visit(finding_dogs(schema={"type": "object", "properties": {"pet": {"type": "string"}}}), PHONE)
    expect(page.get_by_label("JSON Schema")).to_have_value(re.compile('"pet"'))
    expect(page.get_by_label("Question")).to_have_count(0)
    assert_seen(run(page, text="A cat met a dog").get_by_role("row", name="pet dog"))


def test_a_schema_gives_a_record_whose_values_lead_to_their_places(visit):
    page = visit(finding_dogs())
    page.get_by_label("A record").check()
    expect(page.get_by_label("Question")).to_be_hidden()
    for schema, message in [
        ('{\n"type"："object"}', "The schema is not valid JSON, at line 2."),
        ('"schema.json"', "The schema must be an object"),
        ('{"type": "object", "properties": {"价格": {}}}', "The schema's field /价格 has no “type”."),
    ]:
        run(page, text="A cat in 京都 met a dog", schema=schema)
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(page.get_by_label("JSON Schema")).to_be_focused()
    result = run(page, schema='{"type": "object", "properties": {"动物": {"type": "string"}}}')
    assert_seen(row := result.get_by_role("row", name="动物 dog"))
    row.get_by_role("link").click()
    expect(mark := result.locator(":target + mark")).to_have_text("dog")
    assert_seen(mark)


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_the_keyboard_alone_asks_a_question_and_follows_each_citation(visit, monkeypatch, viewport):
    cite_equal_sentences(monkeypatch)
    page = visit(service("answer", "A dog went. The cat sat.", max_source_length=1000), viewport, token="sesame")
    keyboard, gap = page.keyboard, "\n" * 50

    def press(keys):
        for key in keys.split():
            keyboard.press(key)

    expect(page.get_by_label("Document 1", exact=True)).to_be_focused()
    for text, keys in [
        (f"The cat sat.{gap}A dog went.{gap}", "Tab Enter"),
        ("This one goes.", "Tab Enter Tab Enter"),
        (f"京都。{gap}The cat sat.", "Tab Tab Tab"),
        ("Who went?", "Tab"),
        ("sesame", "Enter"),
    ]:
        keyboard.insert_text(text)
        press(keys)
    result = page.frame_locator("iframe")
    expect(marks := result.locator(".source mark")).to_have_text(["A dog went."])
    for seen in result.locator(".output > span").first, marks:
        assert_seen(seen)

    while not result.locator(".output > :focus").count():
        press("Tab")
    press("ArrowRight")
    expect(result.get_by_role("button")).to_have_text([f"Document {number}50%The cat sat." for number in (1, 2)])
    for keys, number in ("Enter", 0), ("ArrowRight", 1):
        press(keys)
        assert_seen(marks.nth(number))
    expect(marks.first).not_to_be_in_viewport()


def test_documents_that_the_model_cannot_read_whole_are_named_as_on_the_page(visit):
    page = visit(service("answer", max_source_length=100))
    run(page, document=FILLER)
    expect(page.get_by_role("alert")).to_have_text("Type a question first.")
    run(page, question="Who sat?")
    expect(page.get_by_role("alert")).to_have_text(re.compile(r"reads 100\. The longest, document 1, .* documents\.$"))
