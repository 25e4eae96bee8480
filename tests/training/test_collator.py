import json
import pickle

import copy_task
import pytest
import tiny
import torch
from datasets import Dataset
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments

from pgn_hf import SwappingCollator
from pgn_hf.training.examples import EPOCH

NAMES = ["cat", "dog", "mat", "copy"]
ROWS = [
    {"source": f"{first} went to {second}", "target": second} for first in NAMES for second in NAMES if first != second
]
quick = copy_task.quick


def collator(rows=ROWS[:1], config=None, **settings):
    model, tokenizer = tiny.wrapped(**config or {})
    return SwappingCollator(tokenizer, model, rows, **{"share": 1} | settings)


def labels(batch):
    return [[id_ for id_ in row if id_ != -100] for row in batch["labels"].tolist()]


def test_tokenized_rows_and_a_share_of_0_give_the_stock_batch():
    ours = collator(config={"prefix": "copy "})
    rows = [ours.tokenizer("copy " + row["source"], text_target=row["target"]) for row in ROWS]
    stock = DataCollatorForSeq2Seq(ours.tokenizer, ours.model)(rows)
    del stock["source_oovs"]
    torch.testing.assert_close(
        dict(ours([text | dict(row) for text, row in zip(ROWS, rows, strict=True)])), dict(stock)
    )
    assert labels(ours(ROWS)) != labels(stock)
    ours.share = 0
    torch.testing.assert_close(dict(ours(ROWS)), dict(stock))


def test_swaps_follow_from_the_seed_and_the_batch_or_epoch():
    ours = collator()
    first = labels(ours(ROWS))
    assert first == labels(ours(ROWS)) == labels(pickle.loads(pickle.dumps(ours))(ROWS))
    assert labels(collator(seed=1)(ROWS)) != first != labels(ours(ROWS[::-1]))[::-1]
    one, two = ([row | {EPOCH: epoch} for row in ROWS] for epoch in (1, 2))
    assert labels(ours(one)) == labels(ours(one[:5])) + labels(ours(one[5:])) != labels(ours(two))


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("config", [{"max_source_length": 11}, {"max_target_length": 6}, {"max_oovs": 1}], ids=str)
def test_no_swap_leaves_a_target_that_cannot_be_copied(config, side):
    ours = collator([], config | {"prefix": "the "})
    ours.tokenizer.truncation_side = side
    batch = ours([{"source": "a cat sat on", "target": "cat", EPOCH: epoch} for epoch in range(60)])
    assert len(set(map(tuple, labels(batch)))) > 1
    for source, (*target, _end) in zip(batch["input_ids"].tolist(), labels(batch), strict=True):
        assert ours.tokenizer.unk_token_id not in target
        # A word of the source is followed by the start of the next, or by its end.
        tokens = ours.tokenizer.convert_ids_to_tokens
        assert "".join(tokens(target)).lstrip("▁") + "▁" in "".join(tokens(source)).replace("</s>", "▁")


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([{"input_ids": [1]}], {}, "nothing would be swapped"),
        ([{"text": "a", "target": "a"}], {}, "has no 'source'"),
        (["a text"], {}, "list that yields no rows"),
        ({"source": ["a"], "target": ["a"]}, {}, "dict that yields no rows"),
        ([{"source": "a", "target": None}], {}, "target is None"),
        (ROWS, {"share": 50}, "share is 50"),
    ],
)
def test_bad_input_is_refused(rows, settings, message):
    with pytest.raises(ValueError, match=message):
        collator(rows, **settings)


def test_a_bare_backbone_a_stock_tokenizer_and_the_wrong_order_are_refused():
    model, tokenizer = tiny.wrapped()
    with pytest.raises(ValueError, match="has no copy head"):
        SwappingCollator(tokenizer, tiny.backbone(), ROWS)
    for first, second in (tiny.unigram_tokenizer(), model), (model, tokenizer):
        with pytest.raises(ValueError, match=f"first argument is a {type(first).__name__}"):
            SwappingCollator(first, second, ROWS)


def test_the_stock_trainer_resumes_to_the_same_weights(tmp_path):
    def run(checkpoint=None, share=1):
        torch.manual_seed(0)
        ours = collator(share=share)
        settings = {"max_steps": 7, "save_steps": 4, "per_device_train_batch_size": 4, "remove_unused_columns": False}
        args = Seq2SeqTrainingArguments(tmp_path, use_cpu=True, disable_tqdm=True, **settings)
        Seq2SeqTrainer(ours.model, args, ours, Dataset.from_list(ROWS)).train(checkpoint)
        return ours.model.state_dict()

    unbroken = run()
    torch.testing.assert_close(run(str(tmp_path / "checkpoint-4")), unbroken, atol=0, rtol=0)
    assert not torch.equal(run(share=0)["copy_head.gate_weight"], unbroken["copy_head.gate_weight"])


def test_the_command_learns_to_copy_new_names_from_rows_that_have_none(tmp_path, capsys, quick):
    file = copy_task.write_rows(tmp_path / "rows.jsonl", [{"source": f"去{n}。", "target": n} for n in NAMES] * 4)
    unseen = [{"source": f"去{name}。", "target": name} for name in ("京都", "哈尔滨", "敦煌", "张家界")]
    flags = ["--validation-file", copy_task.write_rows(tmp_path / "unseen.jsonl", unseen), "--eval-strategy", "no"]
    flags += ["--max-steps", 100, "--encoder-hidden-size", 16, "--embedding-size", 16, "--learning-rate", 0.02]
    flags += ["--word-dropout", 0, "--dropout", 0]
    for name, off, share, right in ("on", [], 0.75, 100), ("off", ["--swap-share", 0], None, 0):
        assert copy_task.train("lstm", file, tmp_path / name, *flags, *off) == 0
        assert json.loads(capsys.readouterr().out)["exact_match"] == right
        assert copy_task.facts(tmp_path / name)["settings"]["swap_share"] == share


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--swap-share", 2], 1, "--swap-share must be from 0 to 1"),
        (["--swap-share", 0.5, "--no-copy"], 0, "Saved step 2"),
        (["--train-sampling-strategy", "batch_rebalance"], 0, "Saved step 2"),
    ],
)
def test_the_flag_with_others(tmp_path, capsys, quick, flags, status, message):
    file = copy_task.write_rows(tmp_path / "rows.jsonl", ROWS * 3)
    assert copy_task.train("lstm", file, tmp_path / "out", *flags, "--encoder-hidden-size", 8) == status
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("target", "decoys"), [("a", 1), ("a a a", 1), ("a a a a a a a", 0)])
def test_a_source_gets_a_decoy_only_where_its_target_leaves_words_out(target, decoys):
    ours, source = collator([]), "the cat and dog sat on a mat"
    known = ours.tokenizer(source)["input_ids"]
    batch = ours([{"source": source, "target": target, EPOCH: epoch} for epoch in range(20)])
    assert {len(set(known) - set(ids)) for ids in batch["input_ids"].tolist()} == {decoys}
    assert labels(batch) == [ours.tokenizer(text_target=target)["input_ids"]] * 20
