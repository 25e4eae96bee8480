"""The lock: what was translated from what, and by whom. It is sorted JSON with a line for each block, and no text."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..data.places import replacing

LOCK_SUFFIX = ".pgn-hf.lock"


class Locked(NamedTuple):
    """A block as it was last seen. `gap` is the hash of the source from there to the next block."""

    key: str
    source: str
    target: str
    gap: str
    is_edited: bool


@dataclass(frozen=True)
class Record:
    """A file's hashes. `target` is empty once people have had a hand in it.

    `head` is that of the source's first gap, or those of a locale file's comments.
    """

    source: str
    target: str = ""
    head: str = ""
    blocks: Sequence[Locked] = ()


def read_lock(path: Path, language: str | None) -> dict[str, Record]:
    if not path.exists():
        return {}
    try:
        lock = json.loads(path.read_bytes())
        own, records = lock["language"], {name: _record(fields) for name, fields in lock["files"].items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError(f"{path} is damaged. Restore it, or remove it: then all counts as people's work.") from None
    if own and language and own != language:
        raise ValueError(f"{path} is of a translation into {own}, not {language}. Change `tgt_lang` or `output`.")
    return records


def write_lock(path: Path, language: str | None, records: Mapping[str, Record]) -> None:
    files = {name: vars(record) | {"blocks": list(map(_line, record.blocks))} for name, record in records.items()}
    data = (json.dumps({"files": files, "language": language}, indent=1, sort_keys=True) + "\n").encode()
    if not path.exists() or path.read_bytes().replace(b"\r\n", b"\n") != data:
        with replacing(path) as draft:
            draft.write_bytes(data)


def _line(block: Locked) -> str:
    return " ".join(
        [block.key] * bool(block.key) + [block.source, block.target + "*" * block.is_edited, block.gap or "-"]
    )


def _record(fields: dict[str, Any]) -> Record:
    blocks = []
    for line in fields["blocks"]:
        *key, source, target, gap = line.split(" ")
        if not all(re.fullmatch(r"[0-9a-f]{27}\*?", digest) for digest in (source, target)):
            raise ValueError(line)
        blocks.append(
            Locked(" ".join(key), source, target.removesuffix("*"), gap.removesuffix("-"), target.endswith("*"))
        )
    return Record(fields["source"], fields["target"], fields["head"], blocks)
