import torch
from hypothesis import given
from hypothesis import strategies as st

from pgn_hf.modeling.lstm_matching import Matches, count_repeats, find_matches, match_scores, matched_states

ids = st.lists(st.integers(0, 2), min_size=1, max_size=9)


def matches_of(written, source, limit, past=None):
    return find_matches(torch.tensor([[written]]), torch.tensor([source]), torch.ones(1, len(source)) > 0, limit, past)


@given(written=ids, source=ids, limit=st.integers(1, 5), cut=st.integers(0, 8))
def test_matches_equal_a_plain_search_from_any_step(written, source, limit, cut):
    cut, past = cut % len(written), None
    if cut:
        past = Matches(*(tensor[:, :, -1:] for tensor in matches_of(written[:cut], source, limit)))
    found = matches_of(written[cut:], source, limit, past)
    for step in range(cut, len(written)):
        so_far = written[: step + 1]
        lengths = [
            sum(n <= min(i, step) + 1 and source[: i + 1][-n:] == so_far[-n:] for n in range(1, limit + 1))
            for i in range(len(source))
        ]
        assert found.length[0, 0, step - cut].tolist() == lengths
        assert found.written[0, 0, step - cut].tolist() == [token in so_far for token in source]


def test_the_position_after_the_longest_match_gains_most():
    matches = matches_of([7, 8], [7, 8, 9, 5, 8, 6], limit=3)
    weights = torch.tensor([-1.0, 10, 100, 1000]).expand(1, 1, 2, 4)
    assert match_scores(matches, weights)[0, 0].tolist() == [[-1, 10, 0, 0, 0, 0], [-1, -1, 110, 0, -1, 10]]


def test_longer_matches_weigh_more_and_no_match_gives_zeros():
    states = matched_states(matches_of([7, 8, 1], [7, 8, 9, 8], limit=3), torch.eye(4)[None])
    torch.testing.assert_close(states[0, 0], torch.tensor([[1, 0, 0, 0], [0, 0.8, 0, 0.2], [0, 0, 0, 0]]))


@given(source=ids, limit=st.integers(1, 5), left=st.integers(0, 2), right=st.integers(0, 2))
def test_repeats_equal_a_plain_count_whatever_the_padding(source, limit, left, right):
    padded, mask = [1] * left + source + [1] * right, [False] * left + [True] * len(source) + [False] * right
    found = count_repeats(torch.tensor([padded]), torch.tensor([mask]), limit)[0, left : left + len(source)]
    for i, counts in enumerate(found.tolist()):
        grams = [[source[: j + 1][-n:] for j in range(len(source))] for n in range(1, limit + 1)]
        assert counts == [of_n[:i].count(of_n[i]) for of_n in grams] + [of_n[i + 1 :].count(of_n[i]) for of_n in grams]
