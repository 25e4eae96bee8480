"""The command as a process, with Hugging Face's own client."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny
import torch
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError
from transformers import pipeline

from pgn_hf.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:.*outputs:UserWarning", "ignore:.*texts have:UserWarning")
TEXT = "the cat met 李 in Łódź and a dog sat on the mat"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("model")
    for part in tiny.wrapped():
        part.save_pretrained(folder)
    return str(folder)


@pytest.fixture
def serving(model, warm_command, monkeypatch):
    monkeypatch.setenv("PGN_HF_SERVE_TOKEN", "sesame\n")
    return partial(running, "pgn-hf", "serve", "--model", model, "--max-new-tokens", "4")


@contextmanager
def running(*command):
    with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            log = ""
            while not (started := re.search(r"server process \[(\d+)\]", log)):
                line = process.stderr.readline().decode()
                assert line, log
                log += line
            url, port = re.search(r"at (http://127\.0\.0\.1:(\d+))", log).groups()
            client = InferenceClient(url, token="sesame", timeout=60)
            yield SimpleNamespace(client=client, url=url, port=int(port), process=process, id=int(started[1]), log=log)
        finally:
            process.kill()


@contextmanager
def uploading(server, body):
    """A request that the server has accepted, and whose body it waits for."""
    head = f"POST / HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer sesame\r\nContent-Length: {len(body)}\r\n"
    head += "Content-Type: application/json\r\nExpect: 100-continue\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port), 60) as caller, caller.makefile("rb") as reply:
        caller.sendall(head.encode())
        assert b"100 Continue" in reply.readline()
        yield caller, reply


@pytest.mark.pretrained
@pytest.mark.parametrize("heading", ["## Serving", "### Hugging Face's protocol"])
def test_the_examples_of_the_docs(heading, warm_command):
    """They need a server that runs beside them, which test_docs.py doesn't have. Only the port differs here."""
    page = (Path(__file__).parents[2] / "docs/deploying.md").read_text(encoding="utf-8")
    page = page.partition(heading)[2].partition("\n#")[0]
    with running(*shlex.split(re.search(r"^\$ (pgn-hf serve .*)", page, re.MULTILINE)[1])) as server:
        page = page.replace("http://127.0.0.1:8000", server.url)
        assert re.search(r"^Serving .*", page, re.MULTILINE)[0] in server.log
        for command, reply in re.findall(r"^\$ (curl .*)\n(.*)", page, re.MULTILINE):
            assert subprocess.check_output(shlex.split(command), text=True) == reply
        exec(re.search(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1], {})


def test_translation(model, serving, tmp_path):
    (glossary := tmp_path / "terms.csv").write_text("cat,Katze\n")
    flags = "--tgt-lang", "de", "--keep-pattern", "d.g", "--glossary", str(glossary)
    translate = pipeline("pointer-translation", model=model, tgt_lang="de", glossary=glossary, keep_patterns=["d.g"])
    with serving("--task", "translate", *flags) as server:
        assert InferenceClient(server.url, token="any", provider="hf-inference").health_check()
        assert [dict(server.client.translation(TEXT))] == translate(TEXT, max_new_tokens=4)
        asked = {"truncation": "do_not_truncate", "generate_parameters": {"max_length": 9}}
        result = server.client.translation(TEXT, src_lang="en", tgt_lang="de", **asked)
        assert [dict(result)] == translate(TEXT, src_lang="en", max_length=9)
        assert "Katze" in result.translation_text and result.notes
        with pytest.raises(HfHubHTTPError, match="less than or equal to 8"):
            server.client.translation(TEXT, generate_parameters={"num_beams": 99})
        with pytest.raises(HfHubHTTPError, match="token is missing or wrong"):
            InferenceClient(server.url, token="wrong").translation(TEXT)


def test_question_answering_and_a_stop_that_leaves_a_stalled_upload(model, serving):
    due = pipeline("pointer-extraction", model=model)("who", TEXT, threshold=0, max_new_tokens=4)
    with serving("--task", "extract", "--threshold", "1", "--stop-timeout", "1") as server:
        assert server.client.question_answering("who", TEXT).answer is None
        (found,) = server.client.question_answering("who", TEXT, handle_impossible_answer=False, top_k=2, doc_stride=9)
        with uploading(server, b"never sent") as (_, reply):
            os.kill(server.id, signal.SIGTERM)
            assert server.process.wait(60) == 0
            assert b"HTTP/1.1 500" in reply.read()
    assert found.answer == TEXT[found.start : found.end] == due["answer"]


def test_summarization_and_a_stop_that_finishes_what_was_accepted(model, serving):
    due = pipeline("pointer-summarization", model=model)(TEXT, max_new_tokens=4)
    body = json.dumps({"inputs": TEXT}).encode()
    with serving("--task", "summarize") as server:
        assert [dict(server.client.summarization(TEXT))] == due
        with uploading(server, body) as (caller, reply):
            os.kill(server.id, signal.SIGTERM)
            assert any(b"Waiting for connections" in line for line in server.process.stderr)
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", server.port))
            caller.sendall(body)
            assert json.loads(reply.read().rpartition(b"\r\n\r\n")[2]) == due
        assert server.process.wait(60) == 0


def test_what_is_wrong_shows_before_serving(model, monkeypatch, capsys):
    def refusal(*flags):
        try:
            assert main(["serve", "--model", model, "--port", "0", *flags]) == 1
        except SystemExit as stop:
            assert stop.code == 2
        return capsys.readouterr().err

    monkeypatch.setattr("uvicorn.Server.run", lambda *_: pytest.fail("It started."))
    assert "--threshold is for --task extract" in refusal("--threshold", "0")
    assert "no regular expression" in refusal("--task", "translate", "--tgt-lang", "de", "--keep-pattern", "(")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Change --port" in refusal("--port", str(taken.getsockname()[1]))
    monkeypatch.setenv("PGN_HF_SERVE_TOKEN", "")
    assert "PGN_HF_SERVE_TOKEN is empty" in refusal()
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "pgn_hf[serve]" in refusal()


@pytest.fixture
def attempt(monkeypatch, capsys):
    """The error of a command that gets as far as its socket at most. It opens no port and looks up no name."""
    names, numeric = {"here.test": "127.0.1.1", "office.test": "192.0.2.7"}, socket.getaddrinfo

    def look_up(host, *arguments):
        return numeric(names.get(host, host), *arguments, flags=socket.AI_NUMERICHOST)

    def bind(address, _):
        raise OSError(f"would bind {address}")

    def attempt(host, *flags):
        assert main(["serve", "--model", "never-loaded", "--host", host, *flags]) == 1
        return capsys.readouterr().err

    monkeypatch.delenv("PGN_HF_SERVE_TOKEN", raising=False)
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr("pgn_hf.deploy.serving.server._bound", bind)
    return attempt


@pytest.mark.parametrize("host", ["0.0.0.0", "0", "::", "192.0.2.7", "2001:db8::1", "::ffff:0.0.0.0", "office.test"])
def test_an_open_address_needs_a_token_or_the_flag(host, attempt, monkeypatch):
    assert "Set PGN_HF_SERVE_TOKEN to a secret, or pass --no-token" in attempt(host)
    assert "would bind" in attempt(host, "--no-token")
    monkeypatch.setenv("PGN_HF_SERVE_TOKEN", " ")
    assert "is empty" in attempt(host)
    monkeypatch.setenv("PGN_HF_SERVE_TOKEN", "sesame")
    assert "would bind" in attempt(host)
    assert "Leave out one" in attempt(host, "--no-token")


@pytest.mark.parametrize(
    ("host", "message"),
    [
        ("::1", "would bind ::1"),
        ("here.test", "would bind 127.0.1.1"),
        *((host, "no known name") for host in ("", " ", "[::1]", "a..b", "<broadcast>")),
    ],
)
def test_loopback_needs_no_token_and_a_bad_host_is_named(host, message, attempt):
    assert message in attempt(host)
