"""A row's OOV map: the text of each of its slots, in order, as one JSON string.

It is a string because `datasets.map` can't infer the type of a list column whose first rows are all empty.
"""

import json
from collections.abc import Sequence
from typing import Any


def write_map(oovs: Sequence[str]) -> str:
    return json.dumps(list(oovs), ensure_ascii=False)


def read_map(oov_map: Any) -> list[str]:
    try:
        oovs = json.loads(oov_map)
    except (TypeError, json.JSONDecodeError):
        oovs = None
    if not isinstance(oovs, list) or not all(isinstance(oov, str) for oov in oovs):
        raise ValueError(
            f"source_oovs holds {oov_map!r}, which is not an OOV map. "
            """Pass the strings that the tokenizer returned, such as '["京都"]'."""
        )
    return oovs


def maps_for_rows(oov_maps: Any, rows: int) -> list[list[str]]:
    """One list of OOVs per row. With n sequences per source, each map serves n rows in a run."""
    maps = [read_map(oov_map) for oov_map in ([oov_maps] if isinstance(oov_maps, str) else oov_maps)]
    if rows and (not maps or rows % len(maps)):
        raise ValueError(
            f"Got {len(maps)} OOV maps or sources for {rows} rows. Pass one for each source of the batch, in its order."
        )
    return [oovs for oovs in maps for _ in range(rows // len(maps))]
