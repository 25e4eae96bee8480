"""The app in a thread of this process, on a real socket, where a test can watch and hold up the pipeline."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import get_args

import httpx2
import pytest
import tiny
import torch
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError
from pydantic import TypeAdapter
from serving import running, until

from pgn_hf.deploy.serving.app import create_app
from pgn_hf.deploy.serving.batcher import Batcher
from pgn_hf.deploy.serving.service import TASKS, Service

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SHORT = {"max_new_tokens": 4}
JSON = {"Content-Type": "application/json"}


class Watched(Service):
    def __init__(self, name, model_type="t5", **options):
        torch.manual_seed(0)
        model, tokenizer = tiny.wrapped(model_type)
        options |= {"prefix": ""} if name == "translate" else {}
        super().__init__(name, TASKS[name].pipeline(model=model, tokenizer=tokenizer), SHORT | options)
        self.calls, self.free = [], threading.Event()
        self.free.set()

    def results(self, asked, rows):
        self.calls.append(rows)
        self.free.wait(60)
        if "crash" in rows:
            raise RuntimeError("a secret of the server's")
        return super().results(asked, rows)


@pytest.fixture
def start():
    def start(service, **settings):
        client = stack.enter_context(running(service, max_calls=1, **settings))
        stack.callback(service.free.set)
        return client

    with ExitStack() as stack:
        yield start


def ask(client, inputs, **parameters):
    return client.post("/", json={"inputs": inputs, "parameters": parameters})


def waiting(client):
    return client.get("/health").json()["waiting"]


def row_for(task, text):
    asked = {"extract": {"context": text}, "answer": {"documents": [text]}}
    return {"question": "who", **asked[task]} if task in asked else text


def hold_up(service, client, pool):
    service.free.clear()
    first = pool.submit(ask, client, "a")
    until(lambda: service.calls)
    return first


@pytest.mark.parametrize("task", TASKS)
def test_requests_share_a_call_and_each_reply_is_the_pipelines_own(task, start):
    service = Watched(task)
    client = start(service)
    rows = [row_for(task, text) for text in [*tiny.SOURCES * 2, "a" if task == "answer" else ""]]
    service.free.clear()
    with ThreadPoolExecutor(9) as pool:
        first = pool.submit(ask, client, rows[:2])
        until(lambda: service.calls)
        together = [pool.submit(ask, client, row) for row in rows]
        apart = pool.submit(ask, client, rows[0], num_beams=2, max_new_tokens=2)
        until(lambda: waiting(client) == len(rows) + 1)
        service.free.set()
    assert sorted(map(len, service.calls)) == [1, 2, len(rows)]

    def alone(row, **options):
        options |= {"prefix": ""} if task == "translate" else {}
        return json.loads(json.dumps(service.pipeline([row], notes=True, **SHORT | options)[0]))

    expected = [alone(row) for row in rows[:2] + rows] + [alone(rows[0], num_beams=2, max_new_tokens=2)]
    replies = [reply.result().json() for reply in (*together, apart)]
    for reply in replies:
        TypeAdapter(TASKS[task].reply).validate_python(reply)
    got = first.result().json() + [reply if task in ("extract", "answer") else reply[0] for reply in replies]
    assert len(set(map(str, expected))) > (1 if task == "answer" else 2)
    for result, due in zip(got, expected, strict=True):
        for own, other in zip([result, *result.get("citations", [])], [due, *due.get("citations", [])], strict=True):
            assert own.pop("score", 0) == pytest.approx(other.pop("score", 0), abs=1e-4)
        assert result == due


def test_bad_requests_get_their_cause(start):
    service = Watched("translate", "bart")
    client = start(service, max_body_size=5000)
    unlisted = ["keep_patterns", "model", "assistant_model", "custom_generate", "batch_size", "verbatim_terms"]
    for parameters, status, cause in [
        *(({name: "x"}, 422, f"can't set `parameters.{name}`") for name in unlisted),
        ({"generate_parameters": {"cache_implementation": "x"}}, 422, "generate_parameters.cache_implementation"),
        ({"generate_parameters": {"num_beams": 9}}, 422, "num_beams`: Input should be less than or equal to 8"),
        ({"glossary": "terms.csv"}, 422, "`parameters.glossary`"),
        ({"keep": ["a"] * 201}, 422, "at most 200"),
        ({"max_new_tokens": True}, 422, "`parameters.max_new_tokens`"),
        ({"temperature": float("nan")}, 422, "finite"),
        ({"tgt_lang": "../de"}, 422, "`parameters.tgt_lang`"),
        ({"max_new_tokens": 65}, 400, "at most 64 tokens"),
        ({"glossary": {"cat": " "}}, 400, "The glossary has 'cat'"),
        ({"\ud800": 1}, 422, "`parameters"),
    ]:
        reply = client.post("/", content=json.dumps({"inputs": "a cat", "parameters": parameters}), headers=JSON)
        assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text
    for body, status, cause in [
        (b"", 422, "must be an object"),
        (b'["a"]', 422, "must be an object"),
        (b'{"inputs": "a', 422, "not JSON"),
        (b'{"text": "a"}', 422, "`inputs`: Field required"),
        (b'{"inputs": ["a", null]}', 422, "`inputs.1`: Input should be a valid string"),
        (b'{"inputs": "a \\ud800"}', 422, "`inputs`"),
        ('{"inputs": "京都"}'.encode("gbk"), 400, "UTF-8"),
        (json.dumps({"inputs": [""] * 257}), 422, "at most 256"),
        (b"[" * 4000, 400, "parsing the body"),
        (b" " * 5001, 413, "5,000 bytes"),
        (iter([b" " * 3000] * 2), 413, "5,000 bytes"),
    ]:
        reply = client.post("/", content=body, headers=JSON)
        assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text
    # Another site's form can post text, but not JSON.
    assert "Content-Type" in client.post("/", content='{"inputs": "a"}').json()["error"]
    assert client.post("/explain", json={"inputs": ["a"]}).status_code == 422
    assert "at most 5,000" in start(service).post("/explain", json={"inputs": "a" * 5001}).json()["error"]
    assert ask(client, "a cat", max_new_tokens=64).status_code == 200


@pytest.mark.parametrize("task", TASKS)
def test_openapi_shows_a_cap_on_every_parameter(task):
    def unbounded(schema):
        if "anyOf" in schema:
            return any(map(unbounded, schema["anyOf"]))
        caps = {"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties", "enum", "const", "$ref"}
        return schema.get("type") not in ("boolean", "null") and not caps & set(schema)

    schemas = create_app(Watched(task), Batcher(1)).openapi()["components"]["schemas"]
    parameters = [schema for schema in schemas.values() if "num_beams" in schema.get("properties", ())]
    assert parameters and all(schema["additionalProperties"] is False for schema in parameters)
    assert not {name for each in parameters for name, of in each["properties"].items() if unbounded(of)} - {"schema"}


def test_the_clients_text_generation_means_what_it_does_with_tgi(start):
    service = Watched("generate", max_new_tokens=8)
    generate = partial(InferenceClient(str(start(service).base_url), token="any").text_generation, "a dog")
    due = service.pipeline("a dog", max_new_tokens=8)[0]["generated_text"]
    harmless = {"details": False, "watermark": False, "stop": [], "best_of": 1, "decoder_input_details": False}
    assert generate(**harmless) == generate(temperature=1.0) == generate(temperature=0) == due
    assert generate(temperature=9.0, do_sample=False) == "".join(generate(stream=True)) == due
    details = generate(details=True).details
    assert (details.finish_reason, len(details.tokens)) == ("length", 8) and all(
        each.logprob < 0 for each in details.tokens
    )
    for sampling in {"temperature": 9.0}, {"top_k": 50}, {"top_p": 0.999}:
        assert generate(seed=1, **sampling) == generate(seed=1, do_sample=True, **sampling) != due


def test_deeply_nested_tags_are_no_failure_of_the_servers(start):
    client = start(Watched("translate", tgt_lang="de"))
    for markup in None, "html", "markdown":
        assert ask(client, "<b>" * 1500 + "a cat" + "</b>" * 1500, markup=markup).status_code in (200, 400)


def test_a_call_for_another_task_is_told_the_servers(start):
    client = InferenceClient(str(start(Watched("translate", tgt_lang="de")).base_url), token="any")
    for call in (
        partial(client.text_generation, "a cat", max_new_tokens=3),
        partial(client.text_generation, "a cat", stream=True),
        partial(client.text_generation, "a cat", details=True),
        partial(client.question_answering, "who", "a cat"),
        partial(client.chat_completion, [{"role": "user", "content": "a cat"}]),
    ):
        with pytest.raises(HfHubHTTPError, match="task is `translate`"):
            call()
    assert "Katze" in client.translation("a cat", generate_parameters={"glossary": {"cat": "Katze"}}).translation_text


@pytest.mark.parametrize("task", TASKS)
def test_the_docs_name_every_parameter(task):
    page = (Path(__file__).parents[2] / "docs/deploying.md").read_text(encoding="utf-8")
    parameters, _ = get_args(TASKS[task].request.model_fields["parameters"].annotation)
    assert [name for name, field in parameters.model_fields.items() if f"`{field.alias or name}`" not in page] == []


def test_a_crash_stays_with_its_request_and_a_full_queue_refuses_at_once(start):
    service = Watched("generate")
    client = start(service, max_queue=3)
    with ThreadPoolExecutor(4) as pool:
        first = hold_up(service, client, pool)
        with pytest.raises(httpx2.ReadTimeout):
            client.post("/", json={"inputs": "gone"}, timeout=httpx2.Timeout(60, read=0.2))
        until(lambda: waiting(client) == 0)
        queued = [pool.submit(ask, client, text) for text in ("a dog", "crash", "a cat")]
        until(lambda: waiting(client) == 3)
        refused = ask(client, "the mat")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        service.free.set()
    assert [reply.result().status_code for reply in (first, *queued)] == [200, 200, 500, 200]
    assert "secret" not in queued[1].result().text
    assert queued[1].result().headers["Connection"] == "close"
    assert client.head("/health").status_code == client.head("/").status_code == 200
    assert not any("gone" in rows for rows in service.calls)


def test_a_seed_gives_the_same_sample_in_any_company_and_leaves_the_others_free(start):
    service = Watched("generate")
    client = start(service)
    sampling = {"do_sample": True, "temperature": 5.0, "num_return_sequences": 2}
    with ThreadPoolExecutor(3) as pool:
        hold_up(service, client, pool)
        seeded = [pool.submit(ask, client, "a dog", seed=7, **sampling) for _ in range(2)]
        until(lambda: waiting(client) == 2)
        state = torch.get_rng_state()
        service.free.set()
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(7)
    assert [reply.result().json() for reply in seeded] == [
        service.pipeline("a dog", notes=True, **SHORT, **sampling)
    ] * 2


def test_a_requests_terms_add_to_the_servers_whose_glossary_is_for_its_own_language(start):
    client = start(Watched("translate", tgt_lang="de", keep=["Zed"], glossary={"cat": "Katze"}))
    (result,) = ask(client, "Zed met the cat and Yan met a dog", keep=["Yan"], glossary={"dog": "Hund"}).json()
    assert all(term in result["translation_text"] for term in ("Zed", "Yan", "Katze", "Hund"))
    assert "Katze" not in ask(client, "the cat", tgt_lang="fr").json()[0]["translation_text"]


def test_the_token_guards_the_model_alone(start):
    service = Watched("generate")
    client = start(service, token="sesame")
    for path in "/", "/explain":
        for given in b"", b"Bearer", b"Bearer sesam", b"Basic sesame", b"Bearer s\xe9same":
            assert client.post(path, content="{", headers={"Authorization": given}).status_code == 401
        assert client.post(path, json={"inputs": "a"}, headers={"Authorization": "bearer sesame"}).status_code == 200
    assert service.calls == [["a"]]
    for path in "/", "/health", "/openapi.json":
        assert "sesame" not in client.get(path).raise_for_status().text
