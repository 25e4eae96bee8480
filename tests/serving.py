"""An app in a thread of this process, on a real socket."""

import socket
import threading
import time
from contextlib import contextmanager

import httpx2
import uvicorn

from pgn_hf.deploy.serving.app import create_app
from pgn_hf.deploy.serving.batcher import Batcher


@contextmanager
def running(service, max_queue=64, max_calls=None, **settings):
    """Gives a client for it, which also has its `batcher`."""
    batcher = Batcher(max_queue, max_calls or service.max_calls)
    app = create_app(service, batcher, **settings)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx2.Client(base_url=url, timeout=60, trust_env=False) as client:
                client.batcher = batcher
                yield client
        finally:
            server.should_exit = True
            thread.join(60)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
