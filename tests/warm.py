"""Runs Python scripts in forks of one process that has done the slow imports, which take 8 s in a new one.

    python warm.py serve LISTENING_FD
    python warm.py run SOCKET SCRIPT [ARGUMENT ...]

The fork takes the caller's streams, folder and environment, and gives it its exit status. It is killed when the caller
is. What libraries read on import, such as `HF_ENDPOINT`, stays as the server had it. Tests use `conftest.warm_python`.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading

SLOW_IMPORTS = ["pgn_hf.cli.train", "pgn_hf.data.reader", "transformers.models.t5.modeling_t5"]


def run(address, *argv):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"\n"], [0, 1, 2])
        connection.sendall(json.dumps([argv, os.getcwd(), dict(os.environ)]).encode() + b"\n")  # noqa: PTH109
        status = connection.recv(1)
    sys.exit(status[0] if status else 1)


def serve(descriptor):
    ending = {"status": 1}
    # Registered first, so that it runs after the libraries' own clean-up.
    atexit.register(_report, ending)
    for name in SLOW_IMPORTS:
        importlib.import_module(name)
    gc.freeze()
    with socket.socket(fileno=int(descriptor)) as listener:
        connection = ending["connection"] = _fork_for_each_caller(listener)
    _adopt(connection)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
        sys.exit()
    except SystemExit as stop:
        ending["status"] = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise


def _fork_for_each_caller(listener):
    """Returns only in a fork. The server itself ends when its standard input closes."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            return connection
        connection.close()
    os._exit(0)


def _adopt(connection):
    for stream, callers in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(callers, stream)
        os.close(callers)
    sys.argv, folder, environment = json.loads(connection.makefile("rb").readline())
    os.chdir(folder)
    os.environ.update(environment)

    def die_with_the_caller():
        connection.recv(1)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=die_with_the_caller, daemon=True).start()


def _report(ending):
    if "connection" in ending:
        sys.stdout.flush()
        sys.stderr.flush()
        ending["connection"].send(bytes([ending["status"] % 256]))
        os._exit(0)


if __name__ == "__main__":
    {"run": run, "serve": serve}[sys.argv[1]](*sys.argv[2:])
