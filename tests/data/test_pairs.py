from datasets import Dataset
from hypothesis import given, settings
from hypothesis import strategies as st

from pgn_hf.data.pairs import Pairs, hold_out


def pairs_of(sources):
    return Pairs(Dataset.from_dict({"source": sources, "target": list(map(str, range(len(sources))))}), "rows")


@settings(max_examples=40)
@given(st.lists(st.text("ab李", min_size=1, max_size=3), max_size=60).filter(lambda sources: len(set(sources)) > 1))
def test_holding_out_loses_no_row_and_shares_no_source(sources):
    train, validation = (part.rows[:] for part in hold_out(pairs_of(sources)))
    assert sorted(map(int, train["target"] + validation["target"])) == list(range(len(sources)))
    assert set(train["source"]).isdisjoint(validation["source"])
    assert train["source"] and validation["source"]


def test_a_tenth_is_held_out_up_to_a_thousand():
    for count, held in (3, 1), (700, 70), (12_000, 1000):
        assert len(hold_out(pairs_of([f"row {number}" for number in range(count)]))[1].rows) == held
