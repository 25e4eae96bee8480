"""Measure `pgn-hf serve`, which this starts on a free port of 127.0.0.1. docs/benchmarks.md has the commands."""

import argparse
import json
import os
import random
import re
import select
import statistics
import subprocess
import sys
import time
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import psutil
from transformers import pipeline

import pgn_hf  # noqa: F401 (registers the pipelines)
from pgn_hf.deploy.serving.limits import MAX_BODY_SIZE, TOKEN_VARIABLE

WORDS = ["the", "a", "cat", "dog", "sat", "on", "mat", "and", "met", "in", "Łódź", "京都", "{name}"]


class Reply(NamedTuple):
    status: int
    body: object
    seconds: float


@contextmanager
def server(*flags):
    """Its port, and its process."""
    command = [sys.executable, "-m", "pgn_hf", "serve", "--port", "0", *flags]
    environment = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
    with (
        subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process,
        ThreadPoolExecutor(1) as reader,
    ):
        try:
            log = b""
            while not (address := re.search(rb"at http://127\.0\.0\.1:(\d+)", log)):
                log += process.stderr.readline() or sys.exit(log.decode())
            rest = reader.submit(process.stderr.read)
            yield int(address[1]), psutil.Process(process.pid)
        finally:
            process.terminate()
    if process.returncode:
        sys.exit(f"The server ended with {process.returncode}.\n{rest.result().decode()}")


def send(port, bodies, clients):
    """Each client keeps a connection, and sends its next request when it has the last one's reply."""
    left, replies = iter(list(enumerate(bodies))), {}

    def client(_):
        with closing(HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
            for number, body in left:
                start = time.perf_counter()
                connection.request("POST", "/", body, {"Content-Type": "application/json"})
                reply = connection.getresponse()
                replies[number] = Reply(reply.status, json.load(reply), time.perf_counter() - start)

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    return [replies[number] for number in range(len(bodies))]


def body_of(inputs, **parameters):
    return json.dumps({"inputs": inputs, "parameters": parameters}).encode()


def sentences(file):
    """A job translates a repeated sentence only once."""
    rows = map(json.loads, file.read_text(encoding="utf-8").splitlines())
    return list(dict.fromkeys(re.sub(r"</?[a-zA-Z][^<>]*>", "", row["source"]) for row in rows))


def throughput(arguments):
    """Single sentences into German, from one client and from many, beside the pipeline on all of them at once."""
    texts = sentences(arguments.file)[: arguments.rows]
    bodies, int8 = list(map(body_of, texts)), {"int8": True} if arguments.int8 else {}
    translate = pipeline("pointer-translation", model=arguments.model, tgt_lang="de", **int8)
    flags = "--model", arguments.model, "--task", "translate", "--tgt-lang", "de", *(f"--{name}" for name in int8)
    seconds, used, replies, equal = Counter(), Counter(), defaultdict(list), Counter()
    with server(*flags) as (port, process):
        translate(texts[:64])
        send(port, bodies[:64], arguments.clients)
        for turn in range(arguments.repeats):
            start = time.perf_counter()
            due = json.loads(json.dumps(translate(texts)))
            seconds["file"] += time.perf_counter() - start
            # One client is slow, so its turns share one pass over the texts.
            for clients, part in (1, slice(turn, None, arguments.repeats)), (arguments.clients, slice(None)):
                start, before = time.perf_counter(), sum(process.cpu_times()[:2])
                got = send(port, bodies[part], clients)
                used[clients] += sum(process.cpu_times()[:2]) - before
                seconds[clients] += time.perf_counter() - start
                replies[clients] += got
                equal[clients] += sum(reply.body == [each] for reply, each in zip(got, due[part], strict=True))

    of_file = arguments.repeats * len(texts) / seconds["file"]
    print(f"file job: {of_file:.1f} sentences/s")
    for clients, got in replies.items():
        rate, waits = len(got) / seconds[clients], statistics.quantiles([reply.seconds for reply in got], n=20)
        print(
            f"{clients} at a time: {rate:.1f} sentences/s, {rate * seconds[1] / len(replies[1]):.1f} times one",
            f"client's and {rate / of_file:.0%} of the file job's. A reply takes {waits[9]:.2f} s (median) and",
            f"{waits[18]:.2f} s (95th percentile). {equal[clients]} of {len(got)} equal the job's.",
            f"A sentence takes {used[clients] / len(got):.3f} s of the server's CPU time.",
        )


def fairness(arguments):
    """Single sentences into German, alone and beside a long document, whose client then leaves."""
    texts = sentences(arguments.file)
    short, long = list(map(body_of, texts[: arguments.rows])), body_of("\n\n".join(texts[arguments.rows :])[:200_000])
    with server("--model", arguments.model, "--task", "translate", "--tgt-lang", "de") as (port, process):
        send(port, short[:3], 1)
        alone = send(port, short, 1)
        with closing(HTTPConnection("127.0.0.1", port)) as other:
            other.request("POST", "/", long, {"Content-Type": "application/json"})
            beside = send(port, short, 1)
            if select.select([other.sock], [], [], 0)[0]:
                sys.exit("The long document was done first. Give a larger file, or fewer --rows.")
        used = sum(process.cpu_times()[:2])
        time.sleep(5)
        used = sum(process.cpu_times()[:2]) - used
    ratios = [late.seconds / early.seconds for early, late in zip(alone, beside, strict=True)]
    medians = (statistics.median(reply.seconds for reply in replies) for replies in (alone, beside))
    print("A reply takes {:.2f} s alone, and {:.2f} s beside the document (medians).".format(*medians))
    print(f"That is {statistics.median(ratios):.1f} times as long (median), and at most {max(ratios):.1f} times.")
    print(f"In the 5 s after the document's client left, the server used {used:.2f} s of CPU time.")


def soak(arguments):
    """Many different questions, of which every tenth is bad. Fails if any gets another reply than it should."""
    draw = random.Random(0)
    rows = [
        {"question": "who", "context": " ".join([*draw.choices(WORDS, k=draw.randint(2, 8)), str(number)])}
        for number in range(arguments.requests)
    ]
    faults = [
        # This one fits the schema, and so fails inside a call that it shares.
        (400, body_of({"question": "who met " * 300, "context": "a cat " * 300})),
        (400, '{"inputs": "京都"}'.encode("gbk")),
        (413, body_of("a" * MAX_BODY_SIZE)),
        (422, body_of(rows[0], num_beams=1000)),
        (422, body_of(rows[0], model="another")),
        (422, b'{"inputs": '),
    ]
    bad = {number: draw.choice(faults) for number in range(9, len(rows), 10)}
    bodies = [bad[number][1] if number in bad else body_of(row) for number, row in enumerate(rows)]
    options = {"threshold": 0, "max_new_tokens": 4, "num_beams": 1}
    flags = [f"--{name}={value}" for name, value in options.items()]
    replies, step = [], max(len(rows) // 10, 1)
    with server("--model", arguments.model, "--task", "extract", *flags) as (port, process):
        for start in range(0, len(rows), step):
            replies += send(port, bodies[start : start + step], arguments.clients)
            print(f"after {len(replies):,} requests: {process.memory_info().rss / 2**20:.1f} MiB", flush=True)

    def is_right(number, reply, due):
        if number in bad:
            return reply.status == bad[number][0] and bool(reply.body["error"])
        same = reply.status == 200 and all(reply.body[name] == due[name] for name in ("answer", "start", "end"))
        return same and abs(reply.body["score"] - due["score"]) < 1e-4

    due = pipeline("pointer-extraction", model=arguments.model)(rows, **options)
    right = sum(map(is_right, range(len(rows)), replies, due))
    print("statuses:", dict(sorted(Counter(reply.status for reply in replies).items())))
    print(f"{right:,} of {len(rows):,} got the pipeline's answer, or their own refusal")
    print(f"the pipeline gave {len({(each['answer'], each['start']) for each in due}):,} different answers")
    sys.exit(right < len(rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(required=True)
    tiny = str(Path(__file__).parents[1] / "tests/stored/v1/t5")
    for job, model in (throughput, "google-t5/t5-small"), (fairness, "google-t5/t5-small"), (soak, tiny):
        flags = jobs.add_parser(job.__name__, help=job.__doc__)
        flags.add_argument("--model", default=model)
        flags.add_argument("--clients", type=int, default=32)
        flags.set_defaults(job=job)
    jobs.choices["soak"].add_argument("--requests", type=int, default=10_000)
    for name, rows in ("fairness", 20), ("throughput", 256):
        flags = jobs.choices[name]
        flags.add_argument("file", type=Path, help="JSON Lines with an English source")
        flags.add_argument("--rows", type=int, default=rows)
    flags.add_argument("--repeats", type=int, default=3)
    flags.add_argument("--int8", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    arguments.job(arguments)


if __name__ == "__main__":
    main()
