import pytest

from pgn_hf.engine import best, lean_cache, lean_stacks, products


@pytest.fixture(autouse=True, scope="module")
def _tiny_counts():
    """So that tiny models take the ways of large ones."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "MIN_ELEMENTS", 1)
        patch.setattr(best, "_BLOCK", 3)
        patch.setattr(lean_cache, "_SPARE_POSITIONS", 1)
        patch.setattr(lean_stacks, "_TOKENS_AT_ONCE", 12)
        yield
