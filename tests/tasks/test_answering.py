import json

import pytest
import tiny
import tiny_chat
import torch
from asking import cite_equal_sentences, forcing
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import pipeline

import pgn_hf
from pgn_hf.text.number_changes import invented_numbers
from pgn_hf.text.sentences import citable_spans

pytestmark = pytest.mark.filterwarnings(r"ignore:\d+ of \d+ ")
DOCUMENTS = ["A dog sat on 12 mats. The cat met a dog.", "The name is Rex."]
PIECES = [
    "The cat sat. ",
    "A dog",
    "\r\n",
    "\r\n\r\n",
    "👍🏽",
    "𠮷住在北京。",
    "<|end|>",
    "</s>",
    "{question}",
    " ",
    "\0",
]


@pytest.fixture(scope="module", params=["chat", "encoder-decoder"])
def ask(request):
    torch.manual_seed(0)
    model, tokenizer = tiny_chat.wrapped() if request.param == "chat" else tiny.wrapped(max_target_length=64)
    return pipeline("pointer-answering", model, tokenizer=tokenizer, max_new_tokens=6)


def cite(ask, *arguments, **options):
    return pgn_hf.cite(ask.model, ask.tokenizer, *arguments, **options)


def kinds(result):
    return [note["kind"] for note in result["notes"]]


def test_each_sentence_has_its_citations_or_a_note(ask, monkeypatch):
    cite_equal_sentences(monkeypatch)
    answer = "The name is Rex. It went. The cat met a dog."
    with pytest.warns(UserWarning, match="1 of 1 outputs have .* a sentence that their source lacks"):
        result = ask(question="Who?", documents=DOCUMENTS, **forcing(ask.tokenizer, answer))
    assert result == {
        "answer_text": answer,
        "citations": [
            {"span": [0, 16], "document": 1, "source_span": [0, 16], "score": 0.5},
            {"span": [26, 44], "document": 0, "source_span": [22, 40], "score": 0.5},
        ],
        "notes": [
            {"kind": "unsupported", "message": "'It went.' rests on no sentence of the documents.", "span": [17, 25]}
        ],
    }


def test_offsets_count_characters_of_the_users_own_texts(ask, monkeypatch):
    cite_equal_sentences(monkeypatch)
    documents = [
        "",
        "\r\n👍🏽 <|end|> </s> So.\r\n\r\n他住在北京。𠮷来了。",
        " \n",
        "\ufeffNo stop",
        "  The cat\r\nsat.\r\n",
    ]
    text = "\r\n 𠮷来了。\r\n\r\nThe cat sat. 👍🏽 <|end|> </s> So."
    found = cite(ask, documents, text, question="<|start|> {context}?")
    assert [
        (text[slice(*each["span"])], each["document"], documents[each["document"]][slice(*each["source_span"])])
        for each in found
    ] == [
        ("𠮷来了。", 1, "𠮷来了。"),
        ("The cat sat.", 4, "The cat\r\nsat."),
        ("👍🏽 <|end|> </s> So.", 1, "👍🏽 <|end|> </s> So."),
    ]


texts = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@settings(max_examples=30)
@given(st.lists(texts, min_size=1, max_size=3).filter(lambda each: "".join(each).strip()), texts)
def test_citations_join_whole_sentences_best_first(ask, documents, text):
    result = ask(question=f"{text}?", documents=documents)
    for output, found in (result["answer_text"], result["citations"]), (text, cite(ask, documents, text)):
        assert json.loads(json.dumps(found)) == found == sorted(found, key=lambda each: (each["span"], -each["score"]))
        for each in found:
            assert tuple(each["span"]) in citable_spans(output) and 0 < each["score"] <= 1
            assert tuple(each["source_span"]) in citable_spans(documents[each["document"]])


def test_an_answers_citations_are_those_of_cite(ask):
    result = ask(question="Who?", documents=DOCUMENTS, **forcing(ask.tokenizer, "The cat met a dog. The name is Rex."))
    again = cite(ask, DOCUMENTS, result["answer_text"], question="Who?")
    assert again and result["citations"] == [each | {"score": pytest.approx(each["score"], abs=0.01)} for each in again]


@pytest.mark.parametrize(("invented", "switch"), [("13", "verbatim"), ('"the dog went"', "guard_quotes")])
def test_the_guards_are_on_and_the_question_is_no_evidence(ask, invented, switch):
    answer = f"The name is Rex. It was {invented} in a mat."
    call = {"question": f"Was it {invented}?", "documents": DOCUMENTS, **forcing(ask.tokenizer, answer)}
    assert ask(**call, **{switch: False})["answer_text"] == answer
    result = ask(**call)
    assert invented not in result["answer_text"] and {"left_out", "rewritten"} & set(kinds(result))
    assert {tuple(each["span"]) for each in result["citations"]} <= set(citable_spans(result["answer_text"]))


@pytest.mark.parametrize(
    ("answer", "invented"),
    [
        ("1. The cat met a dog.\n2. The name is Rex.\n3. It sat.", []),
        ("**1. The cat** sat.\n\n### 2) Rex", []),
        ("It is (1) a cat and (2) a dog.", []),
        ("1、猫\n2、狗", []),
        ("1.猫\n2.狗", []),
        ("1. A cat.\n2. 13 dogs.\n7. Rex.", ["13", "7"]),
        ("1. That is all.", ["1"]),
        ("1.5 cats\n2.5 dogs", ["1.5", "2.5"]),
    ],
)
@pytest.mark.parametrize("ask", ["chat"], indirect=True)
def test_a_lists_numbering_is_no_invented_number(ask, answer, invented):
    assert invented_numbers(answer, "A cat met Rex.") == invented
    result = ask("Who?", ["A cat met Rex."], **forcing(ask.tokenizer, answer))
    assert (result["answer_text"] == answer) == (not invented)


def test_an_answer_that_loops_ends_before_its_first_repeat(ask):
    result = ask("Who?", DOCUMENTS, **forcing(ask.tokenizer, "The cat met a dog. " * 5))
    assert result["answer_text"] == "The cat met a dog." and "looped" in kinds(result)
    assert all(each["span"] == [0, 18] for each in result["citations"])


def test_an_empty_answer_has_a_note(ask):
    result = ask(question="Who?", documents=["A dog sat."], **forcing(ask.tokenizer, ""))
    assert (result["answer_text"], result["citations"], kinds(result)) == ("", [], ["no_output"])


def test_several_questions_are_answered_as_each_alone(ask):
    rows = [{"question": "Who sat?", "documents": DOCUMENTS}, {"question": "What is a name?", "documents": "A dog."}]
    alone = [ask(**row)["answer_text"] for row in rows]
    assert [result["answer_text"] for result in ask(rows)] == alone
    assert [each["answer_text"] for each in ask(question=["Who sat?"] * 2, documents=iter(DOCUMENTS))] == alone[:1] * 2


def test_documents_that_dont_fit_are_refused_with_their_sizes(ask):
    documents, length = ["A dog.", "the cat " * 600], ask.generator.length("the cat " * 600, special=False)
    message = rf"have 1,\d+ tokens, and the model reads {ask.settings().max_source_length:,} .*\[1\], has {length:,}\."
    with pytest.raises(ValueError, match=message):
        ask(question="Who?", documents=documents)
    with pytest.raises(ValueError, match=message):
        cite(ask, documents, "A dog.")
    with pytest.raises(ValueError, match=f"The text has {length:,} tokens, and the model has room for"):
        cite(ask, DOCUMENTS, documents[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"question": "Who?"}, "Pass a `question` and `documents`"),
        ({"documents": DOCUMENTS}, "Question 1 is None"),
        ({"question": " ", "documents": DOCUMENTS}, "Question 1 is empty"),
        ({"question": "Who?", "documents": ["", " "]}, "The documents have no text"),
        ({"question": "Who?", "documents": {"a": "b"}}, "Pass a list of texts"),
        ({"question": "Who?", "documents": ["a", None]}, r"documents\[1\] is None"),
        ({"question": "Who?", "documents": ["a \ud83d"]}, "holds bytes that are not text"),
        ({"question": "Who?", "documents": ["a" * 600_000] * 2}, "has 1,200,002 characters"),
    ],
)
def test_bad_input(ask, call, message):
    with pytest.raises(ValueError, match=message):
        ask(**call)


def test_a_model_that_cant_read_the_documents_gives_no_answer():
    model, tokenizer = tiny.wrapped(trained=False)
    ask = pipeline("pointer-answering", model, tokenizer=tokenizer, max_new_tokens=4)
    result = ask(question="Who?", documents=["他住在北京，她住在上海。" * 2])
    assert (result["answer_text"], result["citations"], kinds(result)) == ("", [], ["unreadable"])


@pytest.mark.parametrize("kind", ["chat", "encoder-decoder"])
def test_cite_takes_a_stock_model_in_training_and_leaves_it_so(kind):
    if kind == "chat":
        model, tokenizer = tiny_chat.backbone("gpt2"), tiny_chat.tokenizer()
    else:
        model, tokenizer = tiny.backbone("t5", dropout=0.5), tiny.unigram_tokenizer()
    expected = pgn_hf.cite(model.eval(), tokenizer, DOCUMENTS, DOCUMENTS[0])
    assert expected and pgn_hf.cite(model.train(), tokenizer, DOCUMENTS, DOCUMENTS[0]) == expected
    assert all(module.training for module in model.modules())


@pytest.fixture(scope="module")
def pair():
    return pgn_hf.add_copy_head("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.mark.pretrained
class TestSmolLM:
    LEASE = "The rent is 950 euros a month.\r\nThe landlord pays for repairs to the roof.\r\nPets are not allowed."
    LETTER = (
        "👍🏽 Dear Ana,\r\n\r\nThe plumber comes on Tuesday. 他住在北京。The keys are with the caretaker, Mr Okafor."
    )

    @pytest.mark.parametrize(
        ("question", "word", "document"), [("How much is the rent?", "950", 0), ("Who has the keys?", "Okafor", 1)]
    )
    def test_an_answer_cites_the_sentence_that_has_it(self, pair, question, word, document):
        documents = [self.LEASE, self.LETTER]
        result = pipeline("pointer-answering", pair[0], tokenizer=pair[1])(question=question, documents=documents)
        first = next(each for each in result["citations"] if word in result["answer_text"][slice(*each["span"])])
        assert first["document"] == document and word in documents[document][slice(*first["source_span"])]

    def test_a_reworded_sentence_is_cited_and_an_unrelated_one_is_not(self, pair):
        text = "Volcanoes erupt when magma rises. Roof repairs are paid by the landlord."
        found = pgn_hf.cite(*pair, [self.LETTER, self.LEASE], text)
        assert {tuple(each["span"]) for each in found} == {(34, 72)}
        assert (found[0]["document"], found[0]["source_span"]) == (1, [32, 74])

    def test_short_sentences_and_chinese_are_cited_in_several_documents(self, pair):
        documents = [self.LETTER, self.LEASE, "房租每月三千元。维修费用由房东承担。公寓内禁止养宠物。"]
        texts = {"Repairs are paid by the owner.": "repairs", "No pets.": "Pets", "不能养宠物。": "宠物"}
        for text, wanted in texts.items():
            first = pgn_hf.cite(*pair, documents, text)[0]
            assert wanted in documents[first["document"]][slice(*first["source_span"])]
