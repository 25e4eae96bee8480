import pytest

from pgn_hf.engine import cache, packing, passes, requests, search, stacks


@pytest.fixture(autouse=True, scope="module")
def _tiny_counts():
    """So that tiny models take the ways of large ones."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "MIN_ELEMENTS", 1)
        patch.setattr(search, "_BLOCK", 3)
        patch.setattr(cache, "_POSITIONS", 2)
        patch.setattr(cache, "_SOURCE_PAGES", 3)
        patch.setattr(cache, "_FIRST_PAGES", 1)
        patch.setattr(stacks, "_TOKENS_AT_ONCE", 12)
        for module in passes, requests:
            patch.setattr(module, "BLOCK", 4)
        yield
