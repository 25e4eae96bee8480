"""A chat model in llama.cpp's server. The server's time and memory are read as Linux gives them."""

import atexit
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil
from converting import converted

_HOST = "127.0.0.1"
_TYPES = {"float32": "f32", "bfloat16": "bf16", "int8": "q8_0"}


class Server:
    """`context` is a slot's tokens, and `flags` are the server's own."""

    def __init__(
        self,
        name: str,
        precision: str,
        prefix: str,
        max_new_tokens: int,
        batch_size: int,
        context: int,
        flags: str,
        program: str,
        converter: str | None,
        folder: str,
    ) -> None:
        def arguments(model: str, output: str) -> list[str]:
            if not converter:
                raise SystemExit(f"{folder} has no GGUF file of {name} in {precision}. Pass --gguf-converter.")
            return [converter, model, "--outtype", _TYPES[precision], "--outfile", output]

        self.prefix, self.limit, self.clients = prefix, max_new_tokens, ThreadPoolExecutor(batch_size)
        model = converted(name, folder, f"{_TYPES[precision]}.gguf", arguments)
        # A slot keeps its last prompt's keys. Saving older ones to memory would cost time, since none comes again.
        options = f"--host {_HOST} --port 0 --offline --cache-ram 0 --threads {os.environ['OMP_NUM_THREADS']}"
        options += f" --parallel {batch_size} --ctx-size {batch_size * context} {flags}"
        with tempfile.NamedTemporaryFile() as log:
            self.process = psutil.Popen(
                [program, "--model", model, *options.split()], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            atexit.register(self.process.kill)
            self.port = self._wait(Path(log.name))

    def __call__(self, texts: list[str]) -> Callable[[], list[str]]:
        return lambda: list(self.clients.map(self._reply, texts))

    def usage(self) -> tuple[float, int]:
        status = Path(f"/proc/{self.process.pid}/status").read_text(encoding="utf-8")
        return sum(self.process.cpu_times()[:2]), int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 2**10

    def _wait(self, log: Path) -> int:
        """For the port that it has chosen."""
        while True:
            said = log.read_text(encoding="utf-8", errors="replace")
            if port := re.search(r"listening on \S+:(\d+)\s", said):
                return int(port[1])
            if self.process.poll() is not None:
                atexit.unregister(self.process.kill)
                raise SystemExit(said)
            time.sleep(0.2)

    def _reply(self, text: str) -> str:
        prompt = self._post("/apply-template", messages=[{"role": "user", "content": self.prefix + text}])
        greedy = {"samplers": ["top_k"], "top_k": 1, "temperature": 0}
        return self._post("/completion", **prompt, **greedy, n_predict=self.limit)["content"].strip()

    def _post(self, route: str, **body: Any) -> dict[str, Any]:
        with closing(HTTPConnection(_HOST, self.port)) as connection:
            connection.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
            reply = json.load(connection.getresponse())
        if "error" in reply or reply.get("truncated"):
            raise SystemExit(f"llama.cpp answered {route} with {reply}.")
        return reply
