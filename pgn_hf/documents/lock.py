"""The lock: what was translated from what, and by whom. It is sorted JSON with a line for each block, and no text."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..data.places import replacing

LOCK_SUFFIX = ".pgn-hf.lock"
_LINE = re.compile(r"(?s:(.*) )?([0-9a-f]{27}) ([0-9a-f]{27})(\*)?(!)? (?:-|(\S*\.\S*))")


class Locked(NamedTuple):
    """A block as it was last seen. `gap` has the hashes of the source from there to the next block."""

    key: str
    source: str
    target: str
    gap: str
    is_edited: bool
    is_outdated: bool


@dataclass(frozen=True)
class Record:
    """A file's hashes. `target` is empty once people have had a hand in it.

    `head` has those of the source's first gap, or of a locale file's comments.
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
    target = block.target + "*" * block.is_edited + "!" * block.is_outdated
    return " ".join([block.key] * bool(block.key) + [block.source, target, block.gap or "-"])


def _record(fields: dict[str, Any]) -> Record:
    blocks = []
    for line in fields["blocks"]:
        if not (found := _LINE.fullmatch(line)):
            raise ValueError(line)
        key, source, target, is_edited, is_outdated, gap = found.groups("")
        blocks.append(Locked(key, source, target, gap, bool(is_edited), bool(is_outdated)))
    return Record(fields["source"], fields["target"], fields["head"], blocks)
