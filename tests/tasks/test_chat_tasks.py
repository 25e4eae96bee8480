"""The tasks with decoder-only models. test_extraction.py has the property of spans for them too."""

import json

import pytest
import tiny_chat
import torch
from transformers import pipeline

from pgn_hf.cli import main
from pgn_hf.deploy.serving.service import TASKS, Service

pytestmark = pytest.mark.filterwarnings(r"ignore:\d+ of \d+ ")
SOURCE = "the cat sat on the mat and the dog sat on the cat, and then they both went home to sleep."
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def task(name, template=tiny_chat.TEMPLATE, **settings):
    model, tokenizer = tiny_chat.wrapped(template=template, trained=False)
    model.config.update(settings)
    return pipeline(f"pointer-{name}", model, tokenizer=tokenizer)


def saying(pipe, reply):
    """Options under which the model wants to write this, and then to end."""
    ids = pipe.tokenizer(text_target=reply)["input_ids"]

    def favour(written, scores):
        wanted = torch.tensor(ids[min(written.shape[1], len(ids)) - 1])
        return torch.full_like(scores, -50).index_fill(1, wanted, 0)

    return {"logits_processor": [favour]}


def prompts_read(pipe, monkeypatch):
    """A list that gets each prompt that the model reads, with nothing written yet."""
    seen, read = [], pipe.generator.read
    monkeypatch.setattr(pipe.generator, "read", lambda *given: seen.extend(found := read(*given)) or found)
    return seen


@pytest.mark.parametrize("template", [tiny_chat.TEMPLATE, None])
@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ("the cat sat.</summary> i hope that helps!" + " and more" * 200, "the cat sat."),
        ("\nthe cat sat.\n\nthe dog sat.\n</text>", "the cat sat.\n\nthe dog sat."),
        ("the cat sat.\n\nlet me know if you need more.", "the cat sat."),
        ("“the cat slept.”</summary>", "the cat slept."),
        ('"the cat" sat on "the mat"</summary>', '"the cat" sat on "the mat"'),
    ],
    ids=range(5),
)
def test_a_summary_is_what_stands_inside_the_tag(template, reply, result):
    summarize = task("summarization", template)
    (found,) = summarize(SOURCE, **saying(summarize, reply))
    assert (found["summary_text"], found["notes"]) == (result, [])


def test_a_closing_that_the_source_has_ends_nothing():
    summarize, reply = task("summarization"), "the cat sat on </b> a mat."
    assert summarize(SOURCE + " </b></summary>", **saying(summarize, reply + "</summary>"))[0]["summary_text"] == reply


def test_all_of_a_long_source_is_read_with_the_template_counted(monkeypatch):
    summarize = task("summarization")
    seen, sentences = prompts_read(summarize, monkeypatch), [f"the cat sat on mat {at}." for at in range(12)]
    summarize(" ".join(sentences), max_source_length=130, **saying(summarize, "a cat.</"))
    assert len(seen) > 1 and not any(each.is_cut for each in seen)
    assert all(any(sentence in each.source for each in seen) for sentence in sentences)


@pytest.mark.parametrize(
    ("name", "stored", "options", "expected"),
    [
        ("summarization", {}, {"prefix": "Cut {context} short."}, "Cut @ short.|<summary>"),
        ("summarization", {"max_target_length": 4, "prefix": "tl;dr {context}!"}, {}, "tl;dr @!|"),
        ("translation", {"max_target_length": 4}, {"tgt_lang": "de"}, "@|"),
        ("translation", {}, {"tgt_lang": "pt_BR"}, "to Portuguese (Brazil).\n\n<text>@</text>|<Portuguese (Brazil)>"),
        ("translation", {}, {"src_lang": "en", "tgt_lang": "German"}, "<English>@</English>|<German>"),
        ("translation", {}, {"prefix": "Fix {context} now"}, "Fix @ now|<result>"),
    ],
)
def test_the_prompt_is_the_users_or_the_trained_one_or_ours(name, stored, options, expected):
    prompt = task(name, **stored).settings(**options).prompt("@")
    assert f"{prompt.text}|{prompt.reply}".endswith(expected)


@pytest.mark.parametrize("name", ["summarization", "translation"])
def test_tasks_are_greedy_unless_a_call_says_otherwise(name):
    pipe = task(name)
    pipe.model.generation_config.update(do_sample=True, num_beams=3, repetition_penalty=1.3)
    assert pipe.settings(prefix="a").generation.mode == "greedy_search"
    assert pipe.settings(prefix="a").generation["repetition_penalty"] is None
    assert pipe.settings(prefix="a", do_sample=True).generation.mode == "sample"


def test_a_translation_ends_with_its_line_and_keeps_its_placeholder():
    translate = task("translation")
    options = saying(translate, '"a dog met X1."\nI have translated it.')
    assert translate("the cat met {name}.", prefix="Fix: ", **options)[0]["translation_text"] == "a dog met {name}."
    with pytest.raises(ValueError, match="Give `tgt_lang`"):
        translate("the cat")


@pytest.mark.parametrize("answer", ["京都", "北京大学", "Łódź", "👩‍🔬", "ไทย"])
@pytest.mark.parametrize("beams", [1, 4])
def test_an_answer_is_spelt_in_bytes_and_ends_at_the_quotation_mark(answer, beams):
    extract, context = task("extraction"), "李 went from Łódź to 京都和北京大学, as a 👩‍🔬 of ไทย."
    options = saying(extract, answer + '" is what I found.') | {"num_beams": beams, "threshold": 0}
    result = extract(question="where?", context=context, **options)
    assert (result["answer"], result["start"], result["notes"]) == (answer, context.index(answer), [])


def test_the_guards_allow_what_an_earlier_message_says():
    pipe = task("generator")
    messages = [{"role": "system", "content": "It was in 1987."}, {"role": "user", "content": "When?"}]
    assert pipe(messages, verbatim=True, **saying(pipe, "in 1987")) == [{"generated_text": "in 1987"}]


def test_the_commands_take_a_chat_model_and_export_refuses_it(tmp_path, capsys):
    for part in tiny_chat.backbone(), tiny_chat.tokenizer():
        part.save_pretrained(tmp_path / "model")
    model = ["--model", str(tmp_path / "model"), "--max-new-tokens=3"]
    for key, command in {
        "generated_text": ["generate", "--prefix", "Say {context} again."],
        "translation_text": ["translate", "--tgt-lang=de"],
        "summary_text": ["summarize"],
        "answer": ["extract", "--question=Who?"],
    }.items():
        assert main([*command, *model, "--json", SOURCE]) == 0
        assert key in json.loads(capsys.readouterr().out)
    assert main(["explain", "--summarize", *model, "--output", str(tmp_path / "page.html"), SOURCE]) == 0
    assert main(["export", *model, "--output-dir", str(tmp_path / "out")]) != 0
    assert "decoder-only model can't be exported" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["generate", "translate", "summarize", "extract"])
def test_a_server_answers_and_explains(name):
    options = {"max_new_tokens": 3} | ({"tgt_lang": "de"} if name == "translate" else {})
    model, tokenizer = tiny_chat.wrapped()
    service = Service(name, TASKS[name].pipeline(model, tokenizer), options)
    assert "notes" in service.results({}, [service.task.trial])[0]
    assert "runs" in service.pages({}, [service.task.trial])[0]


@pytest.mark.pretrained
def test_a_right_translation_is_not_taken_for_an_unrelated_one():
    translate = pipeline("pointer-translation", SMOL, src_lang="en", tgt_lang="fr")
    source, right = "We will be back soon.", "Nous serons bientôt de retour."
    assert translate(source, **saying(translate, right + "</"))[0] == {"translation_text": right, "notes": []}


@pytest.mark.pretrained
def test_a_real_model_gives_the_result_alone():
    extract, text = pipeline("pointer-extraction", SMOL), "The firm was founded in Brno by Jiří Dvořák in 1990."
    assert extract(question="Who founded the firm?", context=text)["answer"] == "Jiří Dvořák"
    summarize = pipeline("pointer-summarization", extract.model, tokenizer=extract.tokenizer)
    (result,) = summarize(f"{text} It makes glass for trains and buses. Last year it opened a second plant in Graz.")
    assert result["support"] and "Brno" in result["summary_text"]
    assert not set('<>:"') & set(result["summary_text"])
