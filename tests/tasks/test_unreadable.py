"""A model that can't read a text gives no result for it."""

import pytest
import tiny
from transformers import AutoTokenizer, pipeline

from pgn_hf.alignment.sight import is_mostly_unknown
from pgn_hf.modeling.tokenization_pointer_generator import PointerGeneratorTokenizer

pytestmark = pytest.mark.filterwarnings(r"ignore:\d+ of \d+ ")
CHINESE = "这家公司由张伟于1987年在北京创立，现有员工三百人。"


def kinds(result):
    return [note["kind"] for note in result["notes"]]


@pytest.mark.pretrained
@pytest.mark.parametrize("name", ["google-t5/t5-small", "facebook/bart-base"])
def test_a_foreign_script_is_told_from_a_foreign_name(name):
    plain = AutoTokenizer.from_pretrained(name)
    tokenizer = PointerGeneratorTokenizer(plain, len(plain))
    unknown = [
        CHINESE,
        "谁？",
        "Microsoft于1975年由比尔·盖茨创立。",
        "Компания была основана в Москве.",
        "회사는 서울에 있다.",
    ]
    known = ["Who is 爱新觉罗溥仪?", "Jiří Dvořák, Łódź", "We took the train to 京都.", "1987 → 2020 😀", "Ärzte üben."]
    assert [text for text in unknown + known if is_mostly_unknown(tokenizer, text)] == unknown


def test_tasks_give_no_result_and_say_why():
    model, tokenizer = tiny.wrapped(trained=False)
    parts = {"model": model, "tokenizer": tokenizer, "max_new_tokens": 3}
    summary, other = pipeline("pointer-summarization", **parts)([CHINESE, "the cat sat"])
    assert (summary["summary_text"], kinds(summary)) == ("", ["unreadable"]) and "unreadable" not in kinds(other)

    extract = pipeline("pointer-extraction", **parts, threshold=0)
    for side, question, context in ("context", "a cat?", CHINESE), ("question", "谁创立了公司？", "the cat sat"):
        result = extract(question=question, context=context)
        assert result["answer"] is None and kinds(result) == ["unreadable"]
        assert f"can't read the {side}" in result["notes"][0]["message"]

    sentence, name = pipeline("pointer-generator", **parts)([CHINESE, "京都"], notes=True)
    assert "unreadable" in kinds(sentence) and "unreadable" not in kinds(name)


def test_a_trained_head_is_trusted_to_copy():
    model, tokenizer = tiny.wrapped()
    (summary,) = pipeline("pointer-summarization", model=model, tokenizer=tokenizer)(CHINESE, max_new_tokens=3)
    assert "unreadable" not in kinds(summary)
