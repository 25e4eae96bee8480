import numpy as np
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from pgn_hf.training.examples import LengthGroupedRows


def grouped(lengths, size, seed=0):
    return LengthGroupedRows(Dataset.from_dict({"number": range(len(lengths))}), np.array(lengths), size, seed)


def numbers(rows):
    return [row["number"] for row in rows.__getitems__(list(range(len(rows))))]


@given(st.lists(st.integers(1, 50), min_size=1, max_size=300), st.integers(1, 9), st.integers(1, 5))
def test_an_epoch_has_each_row_once_whatever_came_before(lengths, size, epoch):
    stepped, jumped = grouped(lengths, size), grouped(lengths, size)
    for earlier in range(epoch + 1):
        stepped.set_epoch(earlier)
    jumped.set_epoch(epoch)
    assert numbers(stepped) == numbers(jumped)
    assert sorted(numbers(jumped)) == list(range(len(lengths)))
    assert jumped[0]["number"] == numbers(jumped)[0]


def test_batches_have_little_padding_and_come_in_no_order():
    lengths = np.random.default_rng(0).integers(1, 200, 4000)
    rows = grouped(lengths, 8)
    first = numbers(rows)
    longest = lengths[first].reshape(-1, 8).max(1)
    assert 8 * longest.sum() < 1.03 * lengths.sum()
    assert 0.4 < (np.diff(longest) > 0).mean() < 0.6
    rows.set_epoch(1)
    assert numbers(rows) != first != numbers(grouped(lengths, 8, seed=1))
