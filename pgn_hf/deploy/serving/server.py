"""The process: a socket, and uvicorn on it until a signal comes."""

import ipaddress
import os
import signal
import socket
import sys
import warnings
from collections.abc import Callable

import uvicorn

from ...engine.turns import release_workers
from .app import create_app
from .batcher import Batcher
from .limits import TOKEN_VARIABLE
from .service import Service


def serve(
    load: Callable[[], Service],
    host: str,
    port: int,
    max_queue: int,
    max_body_size: int,
    stop_timeout: int,
    no_token: bool = False,
) -> None:
    """Returns after SIGTERM, once each request that was accepted has its reply or `stop_timeout` seconds are over."""
    token, address = _token(no_token), _address(host)
    if not (token or no_token or ipaddress.ip_address(address).is_loopback):
        raise ValueError(
            f"Anyone who can reach {host} could use the model. "
            f"Set {TOKEN_VARIABLE} to a secret, or pass `no_token` if that is meant."
        )
    with _bound(address, port) as listener:
        port = listener.getsockname()[1]
        service = load()
        batcher = Batcher(max_queue, service.max_calls)
        service.try_out()
        release_workers()
        app = create_app(service, batcher, token, max_body_size)
        server = uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=stop_timeout))
        # uvicorn raises the signal again when it is done, which would end a clean stop with a failure's status.
        signal.signal(signal.SIGTERM, server.handle_exit)
        listener.listen()
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        print(f"Serving {service.name} at {url} (Ctrl+C stops it)", file=sys.stderr, flush=True)
        # A pipeline's warnings count the notes of a call's rows. Here each reply has its own.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            server.run([listener])


def _token(no_token: bool) -> str | None:
    token = os.environ.get(TOKEN_VARIABLE)
    if token is None:
        return None
    if no_token:
        raise ValueError(f"{TOKEN_VARIABLE} is set, and so is `no_token`. Leave out one of them.")
    # A secret that failed to arrive must not leave the server open.
    if not (token := token.strip()) or not (token.isascii() and token.isprintable()):
        raise ValueError(f"{TOKEN_VARIABLE} is empty, or not in ASCII. Set it to a secret, or unset it.")
    return token


def _address(host: str) -> str:
    """A name is looked up once, so that the address that is judged is the one that is bound."""
    try:
        return str(socket.getaddrinfo(host, None, _family(host))[0][4][0])
    except (OSError, UnicodeError):
        raise ValueError(f"`host` is {host!r}, which is no known name or address. Try 127.0.0.1 or ::1.") from None


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def _bound(address: str, port: int) -> socket.socket:
    """A port that is taken shows before the model loads. Until it listens, a client is refused and doesn't hang."""
    # asyncio turns off Nagle's delay only on a socket that names its protocol.
    listener = socket.socket(_family(address), proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    try:
        listener.bind((address, port))
    except OSError as error:
        listener.close()
        raise OSError(f"Cannot listen on {address}, port {port}: {error.strerror}. Change `port` or `host`.") from None
    return listener
