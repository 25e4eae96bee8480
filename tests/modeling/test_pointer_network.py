import itertools
import json

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments, Trainer

from pgn_hf.modeling.configuration_pointer_network import PointerNetworkConfig
from pgn_hf.modeling.modeling_pointer_network import PointerNetworkModel

POINTERS = ["additive", "directions"]
collate = PointerNetworkModel.collate


def tiny(pointer="additive", **config):
    """Random weights, large enough that positions don't tie."""
    config = {"hidden_size": 8, "num_hidden_layers": 2, "max_set_size": 12, "direction_gain": 1.0} | config
    model = PointerNetworkModel(PointerNetworkConfig(pointer=pointer, **config))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    return model.double().eval()


def rows_of(*sizes):
    return [{"input_values": torch.randn(n, 2), "labels": (torch.randperm(n)[: n - 1] + 1).tolist()} for n in sizes]


def decoded(model, rows, **kwargs):
    return [list(itertools.takewhile(bool, row)) for row in model.generate(**collate(rows), **kwargs).tolist()]


def arguments(folder, **kwargs):
    quiet = {"use_cpu": True, "save_strategy": "no", "disable_tqdm": True, "dataloader_pin_memory": False}
    return Seq2SeqTrainingArguments(folder, **quiet, **kwargs)


def test_the_default_is_the_papers_formula():
    model = tiny(num_hidden_layers=1)
    net, vectors = model.scorer, torch.randn(3, 2).double()
    states, state = net.encoder(net.embedding(vectors))
    keys = [net.end, *net.key(states)]
    expected = []
    for fed in [net.start, net.embedding(vectors[2]), net.embedding(vectors[0])]:
        query, state = net.decoder(fed[None], state)
        expected.append(torch.cat([net.score(torch.tanh(key + net.query(query[0]))) for key in keys]).log_softmax(0))

    output = model(vectors[None], labels=torch.tensor([[3, 1, 0]]))
    assert PointerNetworkConfig().pointer == "additive"
    torch.testing.assert_close(output.logits[0], torch.stack(expected))
    torch.testing.assert_close(output.loss, -(expected[0][3] + expected[1][1] + expected[2][0]) / 3)


def test_the_direction_scorer_sees_two_unit_vectors_and_nothing_else():
    model, seen = tiny("directions"), []
    model.scorer.mlp.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(torch.tensor([[[1.0, 1], [1, 3], [4, 7]]]), labels=torch.tensor([[1, 2, 3]]))
    assert seen[0][0, 1, 1].tolist() == [0, 1, 0, 0]
    assert seen[0][0, 2].flatten().tolist() == pytest.approx([0, -1, 0, 1, 0, 0, 0, 1, 0.6, 0.8, 0, 1])


@pytest.mark.parametrize("pointer", POINTERS)
def test_a_mixed_batch_equals_each_set_alone(pointer):
    model, rows = tiny(pointer, normalize=True, constraint="unique"), rows_of(3, 7, 5)
    batch = collate(rows)
    batch["input_values"][0, 3:] = torch.nan
    for row, logits in zip(rows, model(**batch).logits, strict=True):
        alone = model(**collate([row])).logits[0]
        torch.testing.assert_close(logits[: alone.shape[0], : alone.shape[1]], alone)
    assert decoded(model, rows) == [decoded(model, [row])[0] for row in rows]


@pytest.mark.parametrize("pointer", POINTERS)
@pytest.mark.parametrize("sizes", [(5, 5), (3, 7)], ids=["alike", "padded"])
def test_bfloat16_autocast_trains_and_decodes(pointer, sizes):
    model, rows = tiny(pointer).float(), rows_of(*sizes)
    expected = model(**collate(rows)).loss
    with torch.autocast("cpu", torch.bfloat16):
        loss = model(**collate(rows)).loss
        model.config.constraint = "ring"
        rings = decoded(model, rows, num_beams=2)
    loss.backward()
    torch.testing.assert_close(loss, expected, atol=0.05, rtol=0)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert all(ring[0] == ring[-1] and len(ring) > 3 for ring in rings)


@pytest.mark.parametrize("pointer", POINTERS)
@pytest.mark.parametrize("num_beams", [1, 3])
def test_decoding_scores_equal_teacher_forcing(pointer, num_beams):
    model, rows = tiny(pointer, constraint="ring"), rows_of(6, 9, 4)
    output = model.generate(**collate(rows), num_beams=num_beams, return_dict_in_generate=True, output_scores=True)
    steps = model.compute_transition_scores(output.sequences, output.scores, output.get("beam_indices"))
    uncached = decoded(model, rows, num_beams=num_beams, use_cache=False)
    for row, positions, scores, ring in zip(rows, output.sequences, steps, uncached, strict=True):
        assert positions[: len(ring) + 1].tolist() == [*ring, 0]
        loss = model(**collate([row | {"labels": ring}])).loss.item()
        assert -scores[: len(ring) + 1].mean().item() == pytest.approx(loss, abs=1e-5)


@pytest.mark.parametrize("pointer", POINTERS)
def test_enough_beams_find_the_likeliest_ring(pointer):
    model, [row] = tiny(pointer, constraint="ring"), rows_of(4)
    rings = [[*path, path[0]] for length in (3, 4) for path in itertools.permutations(range(1, 5), length)]
    best = min(rings, key=lambda ring: model(**collate([row | {"labels": ring}])).loss * (len(ring) + 1))
    assert decoded(model, [row], num_beams=48, length_penalty=0.0) == [best]


@settings(max_examples=40)
@given(
    st.sampled_from(POINTERS),
    st.sampled_from(["unique", "ring"]),
    st.lists(st.integers(1, 8), min_size=1, max_size=3),
    st.sampled_from([1, 4]),
    st.integers(0, 1000),
)
def test_decoding_ends_and_keeps_the_constraint(pointer, constraint, sizes, num_beams, seed):
    torch.manual_seed(seed)
    model = tiny(pointer, constraint=constraint, normalize=True)
    rows = [{"input_values": torch.randint(3, (size, 2))} for size in sizes]  # With repeated vectors.
    for size, positions in zip(sizes, model.generate(**collate(rows), num_beams=num_beams).tolist(), strict=True):
        path = positions[: positions.index(0)]
        if constraint == "ring":
            assert path.pop() == path[0]
            assert len(path) >= min(3, size)
        assert len(set(path)) == len(path)
        assert set(path) <= set(range(1, size + 1))


def test_an_unconstrained_output_that_never_ends_is_cut_with_a_warning():
    model = tiny("directions")
    model.scorer.end.data.fill_(-1000)
    with pytest.warns(UserWarning, match="2 of 2 outputs were cut at 6 positions"):
        decoded(model, rows_of(4, 3))
    assert len(decoded(model, rows_of(4), max_new_tokens=9)[0]) == 9


@pytest.mark.parametrize("pointer", POINTERS)
def test_a_reloaded_model_equals_the_original(pointer, tmp_path):
    model, rows = tiny(pointer, constraint="unique", normalize=True), rows_of(5, 8)
    model.save_pretrained(tmp_path)
    reloaded = PointerNetworkModel.from_pretrained(tmp_path)
    torch.testing.assert_close(reloaded(**collate(rows)).logits, model(**collate(rows)).logits)
    assert decoded(reloaded, rows, num_beams=2) == decoded(model, rows, num_beams=2)
    assert json.loads((tmp_path / "config.json").read_text())["format_version"] == 1


def test_the_stock_trainer_teaches_it_to_sort(tmp_path):
    def numbers(count):
        sets = [torch.rand(2 + index % 3, 1) for index in range(count)]
        return [{"input_values": values, "labels": (values[:, 0].argsort() + 1).tolist()} for values in sets]

    config = PointerNetworkConfig(input_size=1, hidden_size=32, constraint="unique", normalize=True)
    model = PointerNetworkModel(config)
    settings = arguments(tmp_path, max_steps=120, per_device_train_batch_size=32, learning_rate=0.02)
    Trainer(model, settings, train_dataset=numbers(1000), data_collator=collate).train()
    rows = numbers(100)
    assert sum(path == row["labels"] for path, row in zip(decoded(model, rows), rows, strict=True)) >= 90


def test_accumulated_gradients_equal_one_large_batch(tmp_path):
    rows, weights = rows_of(2, 9, 3, 7), []
    for batch_size in (4, 1):
        torch.manual_seed(1)
        model = tiny()
        sizes = {"per_device_train_batch_size": batch_size, "gradient_accumulation_steps": 4 // batch_size}
        settings = arguments(tmp_path, max_steps=1, optim="sgd", learning_rate=1.0, max_grad_norm=0, **sizes)
        Trainer(model, settings, train_dataset=rows, data_collator=collate).train()
        weights.append(model.state_dict())
    torch.testing.assert_close(*weights)


def test_label_smoothing_gives_a_finite_loss(tmp_path):
    settings = arguments(tmp_path, per_device_eval_batch_size=2, label_smoothing_factor=0.1)
    assert 0 < Trainer(tiny(), settings, data_collator=collate).evaluate(rows_of(3, 4, 7, 5))["eval_loss"] < 10


def test_seq2seq_trainer_predicts_sets_of_mixed_sizes(tmp_path):
    model, rows = tiny(constraint="unique"), rows_of(3, 4, 7, 5)
    settings = arguments(tmp_path, per_device_eval_batch_size=2, predict_with_generate=True)
    predictions = Seq2SeqTrainer(model, settings, data_collator=collate).predict(rows).predictions
    assert [row[row > 0].tolist() for row in predictions] == decoded(model, rows)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"input_values": torch.zeros(1, 4, 3)}, r"shape \(batch, set, 2\), not \(1, 4, 3\)"),
        ({"input_values": torch.zeros(1, 13, 2)}, "13 vectors, past the limit of 12"),
        ({"input_values": torch.full((1, 3, 2), torch.nan)}, "NaN"),
        ({"attention_mask": torch.tensor([[0, 1, 1]])}, "padding must be on the right"),
        ({"attention_mask": torch.tensor([[0, 0, 0]])}, "at least one vector"),
        ({"labels": torch.tensor([[4, 0]])}, "label 4 is not a position"),
        ({"labels": torch.tensor([[2, 2, 0]])}, "break constraint='unique'"),
        ({"labels": None}, "call generate"),
    ],
)
def test_bad_inputs_are_refused(inputs, message):
    with pytest.raises(ValueError, match=message):
        tiny(constraint="unique")(**{"input_values": torch.rand(1, 3, 2), "labels": torch.tensor([[1, 0]])} | inputs)


def test_labels_counted_from_zero_are_refused():
    with pytest.raises(ValueError, match="Count from 1"):
        collate([{"input_values": [[0.5], [0.1]], "labels": [1, 0]}])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"pointer": "dot"}, "additive, directions"),
        ({"constraint": "tour"}, "none, unique, ring"),
        ({"hidden_size": 0}, "at least 1"),
        ({"format_version": 99}, "Upgrade"),
    ],
)
def test_bad_settings_are_refused(config, message):
    with pytest.raises(ValueError, match=message):
        PointerNetworkConfig(**config)
