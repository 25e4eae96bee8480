"""Chat completions and streams through the real clients, from a tiny model that may be told what to write."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import openai
import pytest
import tiny_chat
import torch
from huggingface_hub import InferenceClient
from pydantic import BaseModel
from serving import running, until

from pgn_hf.deploy.serving.chat import Penalties
from pgn_hf.deploy.serving.service import TASKS, Service

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HELLO = [{"role": "user", "content": "a dog"}]
DOCUMENTS = [
    "The cat sat on the mat.",
    'The dog is 7 years old. It went to 京都 in 1987. Rex said "It is far. We walk."',
]


class Script:
    """The model writes the first of `texts` that its constraints allow. It waits for `gate` before its end token."""

    def __init__(self, tokenizer):
        self.tokenizer, self.gate, self.replies, self.steps = tokenizer, threading.Event(), [], 0
        self.gate.set()

    def write(self, *texts):
        self.replies = [self.tokenizer(text, add_special_tokens=False)["input_ids"] for text in texts]

    def __call__(self, input_ids, scores):
        self.steps += 1
        scores = torch.full_like(scores, -1e4) if self.replies else scores
        for row, written in enumerate(input_ids[:, 1:].tolist()):
            for rank, ids in reversed(list(enumerate(self.replies))):
                if ids[: len(written)] == written:
                    assert ids != written or self.gate.wait(30)
                    scores[row, [*ids, self.tokenizer.eos_token_id][len(written)]] = -30.0 * rank
        return scores


class Served:
    def __init__(self, service, script, http):
        self.service, self.script, self.http = service, script, http
        self.openai = openai.OpenAI(base_url=f"{http.base_url}/v1", api_key="sesame", max_retries=0, http_client=http)
        self.create = partial(self.openai.chat.completions.create, model="any", messages=HELLO)
        self.hub = InferenceClient(str(http.base_url), token="sesame")

    def both(self, **asked):
        """The reply, and the pieces of the streamed one, which must be the same."""
        whole = self.create(**asked)
        with self.openai.chat.completions.stream(
            **{"model": "any", "messages": HELLO} | asked, stream_options={"include_usage": True}
        ) as stream:
            pieces = [event.delta for event in stream if event.type == "content.delta" and event.delta]
            joined = stream.current_completion_snapshot
        for own, other in zip(whole.choices, joined.choices, strict=True):
            assert (own.message.content, own.finish_reason) == (other.message.content, other.finish_reason)
            assert own.message.notes == other.message.notes
        assert whole.usage == joined.usage
        return whole, pieces


@pytest.fixture(scope="module")
def server():
    torch.manual_seed(0)
    model, tokenizer = tiny_chat.wrapped(max_position_embeddings=2048)
    pipeline = TASKS["generate"].pipeline(model=model, tokenizer=tokenizer)
    script = Script(pipeline.tokenizer)
    service = Service("generate", pipeline, {"logits_processor": [script], "max_new_tokens": 120}, "tiny/chat")
    with running(service, token="sesame") as http:
        yield Served(service, script, http)


@pytest.fixture
def served(server):
    server.script.write()
    yield server
    server.script.gate.set()


def test_a_conversation_is_the_pipelines_and_sampled_by_default(served):
    messages = [
        {"role": "developer", "content": "be a cat"},
        {"role": "user", "content": "who"},
        {"role": "assistant", "content": "Rex", "refusal": None, "notes": []},
        {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "dog"}]},
    ]
    plain = [("system", "be a cat"), ("user", "who"), ("assistant", "Rex"), ("user", "a\ndog")]
    plain = [{"role": role, "content": content} for role, content in plain]
    (due,) = served.service.pipeline(plain, max_new_tokens=9)
    reply, _ = served.both(messages=messages, max_completion_tokens=9, temperature=0, user="me", tools=[])
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (due["generated_text"], "length")
    assert reply.choices[0].message.notes[-1]["message"].endswith("Raise max_tokens for more.")
    read = tiny_chat.tokenizer().apply_chat_template(plain, add_generation_prompt=True)["input_ids"]
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(read), 9)
    assert reply.model == "tiny/chat" == next(iter(served.openai.models.list())).id
    assert served.openai.models.retrieve("tiny/chat").id == "tiny/chat"

    chat = partial(served.hub.chat_completion, plain, max_tokens=9, temperature=0)
    assert chat().choices[0].message.content == due["generated_text"]
    assert "".join(chunk.choices[0].delta.content for chunk in chat(stream=True)) == due["generated_text"]
    several, _ = served.both(n=3, seed=-5, max_tokens=9)
    assert len({choice.message.content for choice in several.choices}) == 3


def test_requests_at_once_get_what_they_get_alone(served):
    def ask(seed):
        return served.create(seed=seed, max_tokens=12).choices[0].message.content

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(ask, range(6))) == list(map(ask, range(6)))


def test_nothing_is_sent_that_a_stop_string_or_stripping_takes_back(served):
    draw = random.Random(0)
    for _ in range(5):
        text = "x".join(
            "".join(draw.choices(["a", "b", " ", "\n", "李", "😀", "\u2028", " the"], k=4)) for _ in range(3)
        )
        stops = ["".join(draw.choices("ab \n李x", k=size)) for size in (2, 3)]
        served.script.write(text)
        reply, _ = served.both(stop=stops, temperature=0)
        text = text.lstrip()
        end = next((end for end in range(len(text) + 1) if text[:end].endswith(tuple(stops))), None)
        stop = end and max((stop for stop in stops if text[:end].endswith(stop)), key=len)
        assert reply.choices[0].message.content == (text[: end - len(stop)] if end else text.strip())
        assert (reply.choices[0].finish_reason, reply.choices[0].message.notes) == ("stop", [])
        # Text Generation Inference keeps the stop string.
        pieces = served.hub.text_generation("a dog", stop=stops, stream=True)
        assert (
            "".join(pieces) == served.hub.text_generation("a dog", stop=stops) == (text[:end] if end else text.strip())
        )


def test_thinking_is_not_sent_and_details_tell_how_a_text_ended(served):
    served.script.write("<think>no. END</think>\n\n the 李 END more")
    reply, pieces = served.both(stop="END", temperature=0)
    assert reply.choices[0].message.content == "the 李 " and len(pieces) > 2
    served.script.write("a dog sat")
    for asked, reason in ({}, "eos_token"), ({"max_new_tokens": 2}, "length"), ({"stop": ["dog"]}, "stop_sequence"):
        whole = served.hub.text_generation("who", details=True, **asked)
        *_, last = served.hub.text_generation("who", details=True, stream=True, **asked)
        assert whole.details.finish_reason == last.details.finish_reason == reason
        assert "".join(token.text for token in whole.details.tokens if not token.special) == last.generated_text
        assert all(token.logprob < 0 for token in whole.details.tokens)


def test_a_penalty_counts_what_was_written(served):
    scores = Penalties(frequency=0.5, presence=2)(torch.tensor([[0, 1, 3, 1]]), torch.zeros(1, 4))
    assert scores.tolist() == [[0, -3, 0, -2.5]]
    free, repeating = (served.create(temperature=0, max_tokens=20, frequency_penalty=each) for each in (0, -2))
    assert len(set(repeating.choices[0].message.content)) < len(set(free.choices[0].message.content))


@pytest.mark.parametrize(
    ("draft", "rewrite", "pieces", "kind"),
    [
        ("The cat sat. It is 8. The end.", "The cat sat. It is old.", ["The cat sat.", " It is old."], "rewritten"),
        ("The cat sat. It is 8. The end.", "The cat sat.", ["The cat sat.", " The end."], "left_out"),
        ("It is 8. The cat sat. The end.", "It is old. Yes.", ["It is old. Yes."], "rewritten"),
        ('A dog. Rex said "It is far. We run." So.', "A dog. Rex walks.", ["A dog.", " Rex walks."], "rewritten"),
        ("它去了京都。它是7。好。", "", ["它去了京都。", "它是7。", "好。"], None),
        ("A cat sat here. A dog. " + "A dog. " * 5, "", ["A cat sat here.", " A dog."], "looped"),
    ],
)
def test_under_a_guard_sound_sentences_go_out_and_a_rewrite_keeps_them(served, draft, rewrite, pieces, kind):
    served.script.write(draft, *filter(None, [rewrite]))
    reply, sent = served.both(max_tokens=len(served.script.replies[0]) + 1, extra_body={"documents": DOCUMENTS})
    message = reply.choices[0].message
    assert sent == pieces
    assert [each["kind"] for each in message.notes if each["kind"] != "unsupported"] == [kind] * bool(kind)


def test_a_cited_answer_starts_before_the_model_ends(served):
    served.script.write("The dog is 7 years old. The cat sat on the mat.")
    due = served.service.pipeline_for("answer")("a dog", documents=DOCUMENTS, **served.service.options)
    served.script.gate.clear()
    stream = served.create(stream=True, extra_body={"documents": [DOCUMENTS[0], {"title": "B", "text": DOCUMENTS[1]}]})
    assert next(stream).choices[0].delta.content == "The dog is 7 years old."
    served.script.gate.set()
    *_, last = stream
    assert last.choices[0].delta.citations == [
        each | {"score": pytest.approx(each["score"], abs=1e-3)} for each in due["citations"]
    ]
    assert due["citations"]


def test_work_ends_when_the_client_leaves(served):
    served.script.write("x" * 400)
    before = served.script.steps
    with served.create(stream=True, max_tokens=400) as stream:
        next(stream)
    until(lambda: not served.http.batcher.running)
    assert served.script.steps - before < 400


class Pet(BaseModel):
    name: str | None
    age: int | None


def test_a_schema_gives_a_record(served):
    text = "The dog Rex is 7."
    messages = [{"role": "system", "content": "Extract."}, {"role": "user", "content": text}]
    due = served.service.pipeline_for("extract")(context=text, schema=Pet)
    reply = served.openai.chat.completions.parse(model="any", messages=messages, response_format=Pet)
    message = reply.choices[0].message
    assert (message.parsed, message.spans) == (Pet(**due["record"]), due["spans"])
    assert reply.usage.prompt_tokens > reply.usage.completion_tokens > 0
    form = {"type": "json_schema", "json_schema": {"name": "Pet", "schema": Pet.model_json_schema()}}
    chunks = served.hub.chat_completion(messages, response_format=form, stream=True)
    assert json.loads("".join(chunk.choices[0].delta.content for chunk in chunks)) == due["record"]


def test_a_record_without_a_required_value_is_a_refusal(served):
    class Order(BaseModel):
        price: int
        count: int | None

    asked = {"model": "any", "messages": HELLO, "response_format": Order}
    with served.openai.chat.completions.stream(**asked) as stream:
        replies = stream.get_final_completion(), served.openai.chat.completions.parse(**asked)
    for message in (reply.choices[0].message for reply in replies):
        assert (message.parsed, message.refusal) == (None, "/price is required, but no value was found.")
        assert json.loads(message.content) == {"price": None, "count": None}
    form = {"type": "json_schema", "json_schema": {"name": "Order", "schema": Order.model_json_schema()}}
    cut = served.create(response_format=form, max_tokens=1).choices[0].message
    assert cut.refusal.endswith("Raise max_tokens for more.")


def test_a_server_has_a_schema_of_its_own_and_a_request_names_no_file(served, tmp_path):
    (file := tmp_path / "pet.json").write_text(json.dumps(Pet.model_json_schema()))
    pipeline, text = served.service.pipeline_for("extract"), "The dog Rex is 7."
    due = pipeline(context=text, schema=Pet, threshold=0)["record"]
    service = Service("extract", pipeline, {"schema": str(file), "threshold": 0})
    file.unlink()
    service.try_out()
    with running(service) as http:
        assert http.post("/", json={"inputs": text}).json()["record"] == due
        reply = Served(service, None, http).create(messages=[{"role": "user", "content": text}])
        assert json.loads(reply.choices[0].message.content) == due

        def post(**parameters):
            return http.post("/", json={"inputs": [{"context": text}], "parameters": parameters})

        assert list(
            post(schema={"properties": {"z": {"type": "string"}, "a": {"type": "integer"}}, "type": "object"}).json()[
                0
            ]["record"]
        ) == ["z", "a"]
        assert post(schema=str(file)).status_code == post(examples=str(file)).status_code == 422
        with_pattern = {"type": "object", "properties": {"a": {"anyOf": [{"type": "string", "pattern": "a+"}]}}}
        assert "regular expression" in post(schema=with_pattern).json()["error"]
        assert "/a" in post(schema={"type": "object", "properties": {"a": {"type": "array"}}}).json()["error"]


def test_errors_have_openais_form(served):
    image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    for asked, param, cause in [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools", "doesn't support `tools`"),
        ({"extra_body": {"assistant_model": "x"}}, "assistant_model", "doesn't support"),
        ({"logprobs": True}, "logprobs", "doesn't support"),
        ({"messages": []}, "messages", "at least 1"),
        ({"messages": image}, "messages.0.content", "only text"),
        ({"messages": [{"role": "assistant", "content": "a"}]}, "messages", "must be the user's"),
        ({"messages": [{"role": "user", "content": "x" * 3000}]}, "messages", "the model reads"),
        ({"temperature": 3}, "temperature", "less than or equal to 2"),
        ({"stop": [""]}, "stop.0", "at least 1"),
        ({"response_format": {"type": "json_object"}}, "response_format", "needs a schema"),
        ({"response_format": {"type": "json_object", "value": "schema.json"}}, "response_format.value", "dictionary"),
        ({"response_format": {"type": "json_object", "value": {"pattern": "a"}}}, None, "regular expression"),
        ({"extra_body": {"documents": []}}, None, "no text"),
        ({"extra_body": {"documents": ["x" * 3000]}}, None, "fewer or shorter"),
    ]:
        for stream in False, True:
            with pytest.raises(openai.BadRequestError, match=cause) as caught:
                served.create(stream=stream, **asked)
            assert (caught.value.type, caught.value.param) == ("invalid_request_error", param)
    stranger = served.openai.with_options(api_key="wrong")
    for call in stranger.models.list, partial(stranger.chat.completions.create, model="any", messages=HELLO):
        with pytest.raises(openai.AuthenticationError) as caught:
            call()
        assert caught.value.code == "invalid_api_key"


def test_a_failure_amid_a_stream_is_its_last_event(served, monkeypatch):
    served.script.write("a dog sat")
    served.script.gate.clear()
    monkeypatch.setattr(served.script.gate, "wait", lambda _: False)
    stream = served.create(stream=True)
    with pytest.raises(openai.APIError, match="The server failed"):
        list(stream)


def test_an_answer_that_loops_up_to_the_limit_ends_for_its_length(served):
    served.script.write("The cat sat on the mat. " * 20)
    (choice,) = served.both(max_tokens=90, extra_body={"documents": DOCUMENTS})[0].choices
    assert (choice.message.content, choice.finish_reason) == ("The cat sat on the mat.", "length")
    assert [each["kind"] for each in choice.message.notes] == ["looped"]
