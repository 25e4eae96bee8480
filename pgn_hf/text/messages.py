"""Conversations as chat data sets and APIs have them: lists of messages with a `role` and a `content`."""

from collections.abc import Mapping
from typing import Any

Turns = tuple[tuple[str, str], ...]
"""The role and the content of each message."""


def turns_of(messages: Any, name: str, *last_roles: str) -> Turns:
    """Check that they end with `last_roles`. `name` is for an error."""
    if not isinstance(messages, list | tuple):
        raise ValueError(f"{name}: the messages are {messages!r:.60}. Give a list of them.")
    for number, message in enumerate(messages, 1):
        is_text = isinstance(message, Mapping) and all(isinstance(message.get(key), str) for key in ("role", "content"))
        if not is_text or message.get("tool_calls"):
            raise ValueError(
                f"{name}: message {number} is {message!r:.80}. Give each a string as its role and its content, "
                "and no tool calls."
            )
    roles = tuple(message["role"] for message in messages[-len(last_roles) :])
    if roles != last_roles:
        raise ValueError(f"{name}: the messages must end with the roles {list(last_roles)}, not {list(roles)}.")
    return tuple((message["role"], message["content"]) for message in messages)
