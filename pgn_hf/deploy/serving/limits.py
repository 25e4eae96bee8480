"""What a server lets in. This imports nothing, so that the command's help can show it."""

MAX_BODY_SIZE = 250_000
"""In bytes."""
MAX_QUEUE = 256
"""Requests that wait for the model."""
MAX_TEXTS = 256
"""In one request."""
STOP_TIMEOUT = 60
"""In seconds. Without a limit, one client that stalls would keep a stopped server alive."""
TOKEN_VARIABLE = "PGN_HF_SERVE_TOKEN"
"""If the environment has it, a request needs it as its bearer token."""
