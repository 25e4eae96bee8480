import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pgn_hf import final_distribution
from pgn_hf.modeling.copy_math import Sharing, coverage_loss, excess_coverage, gold_log_probs, gold_routes, log_mixture

VOCAB, WIDTH, UNK = 6, 10, 2
SHARING = Sharing(UNK, first_oov_id=7, threshold=0.3)


def test_textbook_case():
    source_ids = torch.tensor([[2, 3, 4, 5, 8, 0], [2, 3, 4, 5, 9, 8]])
    attention = torch.tensor([[0.1, 0.2, 0.1, 0.2, 0.4, 0.0], [0.1, 0.1, 0.1, 0.1, 0.2, 0.4]])
    result = final_distribution(source_ids, torch.tensor([[0.8], [0.4]]), torch.full((2, 8), 0.125), attention, 2)
    expected = [
        [0.1, 0.1, 0.12, 0.14, 0.12, 0.14, 0.1, 0.1, 0.08, 0.0],
        [0.05, 0.05, 0.11, 0.11, 0.11, 0.11, 0.05, 0.05, 0.24, 0.12],
    ]
    torch.testing.assert_close(result, torch.tensor(expected))


def test_a_repeated_token_gets_both_weights_and_the_gate_is_clamped():
    result = final_distribution(torch.tensor([[2, 2]]), torch.ones(1, 1), torch.eye(2)[:1], torch.full((1, 2), 0.5), 1)
    torch.testing.assert_close(result, torch.tensor([[0.999, 0, 0.001]]))


def test_too_few_oovs_are_named():
    with pytest.raises(ValueError, match="num_oovs=2"):
        final_distribution(torch.tensor([[3]]), torch.ones(1, 1), torch.ones(1, 2), torch.ones(1, 1), 1)


def random_step(seed):
    torch.manual_seed(seed)
    leaves = [torch.randn(3, 4, size, dtype=torch.float64, requires_grad=True) for size in (VOCAB, 1, 5)]
    inputs = leaves[0].log_softmax(-1), 0.001 + 0.998 * leaves[1].sigmoid(), leaves[2].softmax(-1)
    return leaves, inputs, torch.randint(WIDTH, (3, 5))


def reference(log_vocab, p_gen, pointer, source_ids, sharing):
    steps = []
    for step in range(pointer.shape[1]):
        p_vocab, attention = torch.nn.functional.pad(log_vocab[:, step].exp(), (0, WIDTH - VOCAB)), pointer[:, step]
        if sharing:
            on_slots = torch.zeros_like(p_vocab).scatter_add(1, source_ids, attention * (source_ids >= 7))
            total = on_slots.sum(1, keepdim=True)
            moved = p_vocab[:, [UNK]] * (on_slots / total.clamp(min=1e-9) - torch.eye(WIDTH)[UNK])
            p_vocab = p_vocab + moved * (total > sharing.threshold)
        steps.append(final_distribution(source_ids, p_gen[:, step], p_vocab, attention, 0))
    return torch.stack(steps, 1)


def assert_same_values_and_gradients(ours, expected, leaves):
    torch.testing.assert_close(ours, expected)
    weights = torch.randn_like(ours)
    gradients = (torch.autograd.grad((value * weights).sum(), leaves, retain_graph=True) for value in (ours, expected))
    torch.testing.assert_close(*gradients)


@given(st.integers(0, 10**6), st.sampled_from([None, SHARING]))
def test_log_mixture_is_the_plain_formula(seed, sharing):
    leaves, inputs, source_ids = random_step(seed)
    mixture = log_mixture(*inputs, source_ids, WIDTH, sharing)
    assert mixture.isfinite().all()
    with torch.no_grad():
        torch.testing.assert_close(log_mixture(*inputs, source_ids, WIDTH, sharing), mixture)
    torch.testing.assert_close(mixture.exp().sum(-1), torch.ones(3, 4, dtype=torch.float64))
    assert_same_values_and_gradients(mixture.exp(), reference(*inputs, source_ids, sharing), leaves)


@given(st.integers(0, 10**6), st.sampled_from([None, SHARING]))
def test_gold_terms_are_the_plain_formula_but_for_unk(seed, sharing):
    leaves, (log_vocab, p_gen, pointer), source_ids = random_step(seed)
    labels = torch.cat([source_ids[:, :2], torch.randint(VOCAB, (3, 2))], 1)
    ours = gold_log_probs(log_vocab, gold_routes(p_gen, pointer, source_ids, labels, VOCAB, UNK, sharing))
    mixed = reference(log_vocab, p_gen, pointer, source_ids, sharing).gather(-1, labels[..., None])[..., 0]
    expected = torch.where(labels == UNK, p_gen[..., 0] * log_vocab[..., UNK].exp(), mixed)
    assert_same_values_and_gradients(ours, expected.log(), leaves)


def test_coverage():
    pointer = torch.tensor([[[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]]])
    torch.testing.assert_close(coverage_loss(pointer), torch.tensor([[0, 0.6 + 0.1, 0.2 + 0.5]]))
    torch.testing.assert_close(excess_coverage(pointer.sum(1)), torch.tensor([0.7 + 0.3]))
