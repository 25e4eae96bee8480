import errno
import json
import warnings
from pathlib import Path

import copy_task
import pytest
import tiny
import torch
import transformers
from copy_task import facts, train, weights, write_rows
from datasets import Dataset
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from pgn_hf.cli import main
from pgn_hf.data.pairs import Pairs
from pgn_hf.training import examples, metrics
from pgn_hf.training.facts import plot_curves

ROWS = copy_task.pairs(40)
quick = copy_task.quick
pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return copy_task.save_backbone(tmp_path_factory.mktemp("models") / "tiny-t5")


@pytest.fixture
def file(tmp_path):
    return write_rows(tmp_path / "rows.jsonl", ROWS)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def seen(monkeypatch):
    """The pairs that the run got, by split."""
    pairs, measure = [], examples.measure
    monkeypatch.setattr(
        examples, "measure", lambda part, *rest: pairs.append(part.rows.to_list()) or measure(part, *rest)
    )
    return pairs


def test_a_run_learns_to_copy_and_leaves_all_that_it_should(backbone, tmp_path, out, capsys, monkeypatch):
    monkeypatch.undo()
    file = write_rows(tmp_path / "rows.jsonl", copy_task.pairs(400))
    unseen = write_rows(tmp_path / "unseen.jsonl", copy_task.pairs(20, first=0x6000, seed=1))
    flags = ["--validation-file", unseen, "--max-steps", 150, "--learning-rate", 1e-2, "--prefix", "copy "]
    assert train(backbone, file, out, *flags, "--disable-tqdm", "false") == 0
    printed = capsys.readouterr()
    scores = json.loads(printed.out)
    # CPUs round differently, so a row or two may differ. Without copying, both would be 0.
    assert min(scores["exact_match"], scores["oov_recall"]) >= 90 and scores["target_oovs"] == 20
    assert "400 rows of" in printed.err and "source -> target" in printed.err
    assert "150/150" in printed.err and "'p_gen'" in printed.err

    recorded = facts(out)
    assert recorded["scores"] == scores
    assert (recorded["base_model"], recorded["base_model_on_hub"]) == ("tiny-t5", False)
    assert recorded["data"]["train"]["rows"] == 400
    files = [path for path in out.iterdir() if path.is_file()]
    assert {path.suffix for path in files} <= {".json", ".safetensors", ".png", ".py", ".md"}
    assert not any(str(tmp_path.parent).encode() in path.read_bytes() for path in files)
    assert (out / "curves.png").read_bytes().startswith(b"\x89PNG")
    loss, p_gen, _ = plot_curves(recorded["log_history"], tmp_path / "again.png").axes
    assert [len(line.get_xdata()) for line in (*loss.lines, *p_gen.lines)] == [51, 2, 51]

    model = AutoModelForSeq2SeqLM.from_pretrained(out)
    assert (model.config.prefix, model.generation_config.max_new_tokens) == ("copy ", 8)
    assert main(["evaluate", "--model", str(out), "--input", str(unseen)]) == 0
    assert json.loads(capsys.readouterr().out) == scores


@pytest.mark.parametrize("name", ["stock", "lstm"])
def test_no_copy_saves_the_bare_backbone(backbone, file, out, name):
    assert train(backbone if name == "stock" else name, file, out, "--no-copy", "--prefix", "copy ") == 0
    model = AutoModelForSeq2SeqLM.from_pretrained(out)
    assert not hasattr(model, "copy_head") and not hasattr(AutoTokenizer.from_pretrained(out), "first_oov_id")
    assert (model.config.no_copy, model.config.prefix, model.config.use_cache) == (True, "copy ", True)
    assert train(out, file, out.with_name("more")) == 0
    assert not facts(out.with_name("more"))["copy_head"]


def test_no_copy_scales_accumulated_steps(backbone, tmp_path):
    file = write_rows(tmp_path / "rows.jsonl", [{"source": f"cat {n}", "target": f"{n % 10}"} for n in range(40)])
    sgd = ["--no-copy", "--optim", "sgd", "--max-grad-norm", 0, "--learning-rate", 0.1]
    train(backbone, file, tmp_path / "large", *sgd)
    train(
        backbone, file, tmp_path / "small", *sgd, "--per-device-train-batch-size", 4, "--gradient-accumulation-steps", 4
    )
    torch.testing.assert_close(weights(tmp_path / "small"), weights(tmp_path / "large"))


@pytest.mark.parametrize("flags", [[], ["--no-copy"]], ids=str)
def test_lora_saves_a_merged_checkpoint(backbone, file, out, flags):
    assert train(backbone, file, out, "--lora", "--activation-checkpointing", *flags) == 0
    assert not list(out.glob("adapter*")) and not any("lora" in name for name in weights(out))
    model, stock = AutoModelForSeq2SeqLM.from_pretrained(out), AutoModelForSeq2SeqLM.from_pretrained(backbone)
    tuned = model if flags else model.backbone
    assert torch.equal(tuned.shared.weight, stock.shared.weight)
    name = "decoder.block.0.layer.1.EncDecAttention.q.weight"
    assert not torch.equal(tuned.get_parameter(name), stock.get_parameter(name))
    assert flags or model.copy_head.gate_weight.any()


def test_a_checkpoint_keeps_its_settings_and_can_gain_coverage(backbone, file, out, capsys):
    assert train(backbone, file, out, "--prefix", "copy ", "--max-source-length", 30, "--generation-num-beams", 2) == 0
    AutoModelForSeq2SeqLM.from_pretrained(out, dtype=torch.bfloat16).save_pretrained(out)
    more = out.with_name("more")
    flags = ["--model", out, "--train-file", file, "--output-dir", more, "--max-steps", 1]
    assert main(["train", *map(str, flags), "--coverage_weight", "0.5", "--split-oovs"]) == 0
    model = AutoModelForSeq2SeqLM.from_pretrained(more)
    config = model.config
    assert (config.prefix, config.max_source_length, config.max_target_length) == ("copy ", 30, 8)
    assert (config.coverage_weight, model.generation_config.num_beams, model.dtype) == (0.5, 2, torch.float32)
    assert AutoTokenizer.from_pretrained(more).split_oovs
    assert train(more, file, out.with_name("smooth"), "--label-smoothing-factor", 0.1) == 1
    assert "--coverage-weight 0" in capsys.readouterr().err


def test_stops_early_and_saves_the_best_step(backbone, file, tmp_path, out):
    # Training teaches the opposite of what validation asks for.
    file = write_rows(file, [{"source": f"cat {n}", "target": "dog dog dog"} for n in range(16)])
    other = write_rows(tmp_path / "other.jsonl", [{"source": "cat 1", "target": "xyzxyz"}])
    flags = ["--validation-file", other, "--max-steps", 90, "--eval-steps", 3, "--patience", 2, "--learning-rate", 0.01]
    assert train(backbone, file, out, *flags) == 0
    recorded = facts(out)
    losses = {entry["step"]: entry["eval_loss"] for entry in recorded["log_history"] if "eval_loss" in entry}
    assert recorded["saved_step"] == min(losses, key=losses.get) == recorded["steps"] - 6
    torch.testing.assert_close(weights(out), weights(out / f"checkpoint-{recorded['saved_step']}"), atol=0, rtol=0)

    # Killed after its last checkpoint, the run must not train on. Moved, it must still find its best step.
    saved, out = weights(out), out.rename(tmp_path / "moved")
    assert train(backbone, file, out, *flags, "--resume") == 0
    assert facts(out)["steps"] == recorded["steps"]
    torch.testing.assert_close(weights(out), saved, atol=0, rtol=0)


def test_rouge_can_choose_the_best_step(backbone, file, out, monkeypatch):
    """The loss falls at each step, so it would choose the last."""
    scores = iter([10, 30, 20])
    monkeypatch.setattr(metrics, "quick_scores", lambda *_: {"rougeL": next(scores)})
    assert train(backbone, file, out, "--max-steps", 3, "--eval-steps", 1, "--metric-for-best-model", "rougeL") == 0
    losses = [entry["eval_loss"] for entry in facts(out)["log_history"] if "eval_loss" in entry]
    assert (facts(out)["saved_step"], min(losses)) == (2, losses[-1])


def test_validation_decodes_as_the_saved_model_does(tmp_path, out):
    file = write_rows(tmp_path / "rows.jsonl", copy_task.pairs(200))
    small = ["--encoder-hidden-size", 16, "--embedding-size", 16, "--generation-num-beams", 1, "--learning-rate", 0.03]
    assert (
        train("lstm", file, out, *small, "--max-steps", 30, "--eval-steps", 15, "--metric-for-best-model", "rougeL")
        == 0
    )
    recorded = facts(out)
    best = max(entry["eval_rougeL"] for entry in recorded["log_history"] if "eval_rougeL" in entry)
    assert recorded["scores"]["rougeL"] == pytest.approx(best, abs=0.01) and best > 30
    assert "max_length" not in json.loads((out / "generation_config.json").read_text())


def test_joins_columns_and_says_what_it_skips_and_truncates(backbone, tmp_path, out, capsys, seen):
    rows = ["a,b,c", "the,cat,cat", "a,dog,", ",,dog", "the dog sat on the mat,and sat,the dog sat on the mat", "a,,a"]
    file = tmp_path / "rows.csv"
    file.write_text("\n".join(rows))
    columns = ["--source-column", "a", "--source-column", "b", "--target-column", "c", "--validation-file", file]
    assert train(backbone, file, out, *columns, "--max-source-length", 4, "--max-target-length", 5) == 0
    assert [row["source"] for row in seen[0]] == ["the cat", "the dog sat on the mat and sat", "a"]
    said = capsys.readouterr().err
    assert "skipped 2 of 5 rows with an empty source or target (the first is data row 2)" in said
    assert "truncated 1 of 3 sources to 4 tokens" in said and "truncated 1 of 3 targets to 5 tokens" in said
    counts = {"joined_columns": True, "rows": 3, "skipped": 2, "truncated": {"source": 1, "target": 1}}
    assert facts(out)["data"]["train"] == counts


@pytest.mark.parametrize(("words", "limit"), [(3, 256), (300, 301), (400, 320)])
def test_a_length_that_nobody_chose_grows_to_fit_the_targets(words, limit):
    model, tokenizer = tiny.wrapped(max_source_length=320)
    rows = Dataset.from_list([{"source": "cat", "target": " ".join(["cat"] * count)} for count in (1, words)])
    with warnings.catch_warnings(record=True, action="always") as said:
        (sizes,) = examples.fit_lengths({"train": Pairs(rows, "rows")}, tokenizer, model, None).values()
    assert model.config.max_target_length == model.generation_config.max_new_tokens == limit
    assert sizes["target_truncated"].sum() == len(said) == (words >= limit)


def test_reads_line_aligned_files_and_holds_rows_out(backbone, tmp_path, out, seen):
    for side in ("source", "target"):
        (tmp_path / side).write_text("".join(row[side] + "\n" for row in ROWS), encoding="utf-8")
    assert train(backbone, tmp_path / "source", out, "--train-target-file", tmp_path / "target") == 0
    assert [len(part) for part in seen] == [36, 4] and all(row in ROWS for part in seen for row in part)
    assert facts(out)["data"]["validation"]["held_out"]


@pytest.mark.parametrize(("other", "sizes"), [("validation", [30, 10]), ("test", [27, 3])])
def test_a_data_set_is_validated_on_its_validation_split_and_never_on_test(backbone, tmp_path, out, seen, other, sizes):
    (folder := tmp_path / "set").mkdir()
    write_rows(folder / "train.jsonl", ROWS[:30])
    write_rows(folder / f"{other}.jsonl", ROWS[30:])
    flags = ["--model", backbone, "--dataset", folder, "--output-dir", out, "--max-steps", 1, "--max-target-length", 4]
    assert main(["train", *map(str, flags)]) == 0
    assert [len(part) for part in seen] == sizes
    assert "dataset" not in facts(out)["data"]["train"]


def test_languages_reach_the_backbone(file, tmp_path, out, monkeypatch):
    pieces = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>", "▁", *(f"▁{word}" for word in tiny.WORDS))]
    tokenizer = transformers.MBart50Tokenizer(vocab=pieces)
    ids = {"pad_token_id": 1, "eos_token_id": 2, "bos_token_id": 0, "decoder_start_token_id": 2}
    tiny.backbone("mbart", len(tokenizer), **ids).save_pretrained(tmp_path / "mbart")
    tokenizer.save_pretrained(tmp_path / "mbart")
    encoded, tokenize = [], examples.tokenize
    monkeypatch.setattr(examples, "tokenize", lambda *arguments: encoded.append(tokenize(*arguments)) or encoded[-1])
    assert train(tmp_path / "mbart", file, out, "--src-lang", "zh_CN", "--tgt-lang", "de_DE") == 0
    chinese, german = tokenizer.convert_tokens_to_ids(["zh_CN", "de_DE"])
    assert len({chinese, german, tokenizer.unk_token_id}) == 3
    assert (encoded[0][0]["input_ids"][0], encoded[0][0]["labels"][0]) == (chinese, german)
    assert AutoModelForSeq2SeqLM.from_pretrained(out).generation_config.forced_bos_token_id == german
    assert AutoTokenizer.from_pretrained(out)("the")["input_ids"][0] == chinese


def test_a_summarizers_shortest_length_gives_way_to_the_data(file, tmp_path, out, capsys):
    folder = copy_task.save_backbone(tmp_path / "bart", "bart")
    generation = transformers.GenerationConfig.from_pretrained(folder)
    generation.update(min_length=56, max_length=60, num_beams=4, length_penalty=2.0, early_stopping=True)
    generation.save_pretrained(folder)
    assert train(folder, file, out, "--generation-num-beams", 1) == 0
    assert "Dropped the model's min_length of 56" in capsys.readouterr().err
    saved = transformers.GenerationConfig.from_pretrained(out)
    assert (saved.min_length, saved.max_length, saved.max_new_tokens, saved.num_beams) == (None, None, 8, 1)
    assert train(folder, file, tmp_path / "long", "--no-copy", "--max-target-length", 65) == 1
    assert "--max-target-length is 65, but this model has 64 positions" in capsys.readouterr().err


GOOD = '{"source": "a", "target": "b"}\n{"source": "c", "target": "d"}\n'


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (GOOD, ["--train-file", "missing.csv"], "missing.csv does not exist"),
        (GOOD, ["--validation-file", "missing.csv"], "missing.csv does not exist"),
        (GOOD, ["--target-column", "title"], "has no column 'title'"),
        (GOOD + '{"source": \n', [], "line 3"),
        (json.dumps({"source": "a" * 1_000_001, "target": "b"}), [], "over the limit of 1,000,000 characters"),
        ('{"source": "a", "target": ""}', [], "no row has both a source and a target"),
        ('{"source": "a", "target": "b"}', [], "none can be held out"),
        (GOOD, ["--output-dir", "rows.jsonl/out"], "Cannot write to rows.jsonl/out"),
        (GOOD, ["--output-dir", "rows.jsonl"], "Cannot write to rows.jsonl"),
        (GOOD, ["--output-dir", "."], "is not empty (it has rows.jsonl)"),
        (GOOD, ["--resume-from-checkpoint", "nowhere"], "nowhere is not a whole checkpoint"),
        (GOOD, ["--overwrite"], "For a folder, give --overwrite-output-dir"),
        (GOOD, ["--coverage-weight", "1", "--no-copy"], "--coverage-weight needs the copy head"),
        (GOOD, ["--coverage-weight", "nan"], "--coverage-weight must be at least 0"),
        (GOOD, ["--per-device-train-batch-size", "0"], "--per-device-train-batch-size must be at least 1"),
        (GOOD, ["--max-steps", "0"], "--max-steps must be at least 1"),
        (GOOD, ["--generation-num-beams", "0"], "--generation-num-beams must be at least 1"),
        (GOOD, ["--report-to", "clearml"], "--report-to clearml is not installed"),
        (GOOD, ["--model", "lstm", "--activation-checkpointing"], "The LSTM has no layers to recompute"),
        (GOOD, ["--vocab-size", "100"], "--vocab-size goes with --model lstm"),
        (GOOD, ["--lora-rank", "4"], "--lora-rank goes with --lora"),
        (GOOD, ["--dataset", "x"], "either --train-file or --dataset"),
        (GOOD, ["--train-split", "x"], "--train-split goes with --dataset"),
        (GOOD, ["--fsdp", "true"], "Cannot train with --fsdp:"),
        (GOOD, ["--deepspeed", "zero3.json"], "Cannot train with --deepspeed:"),
        (GOOD, ["--generation-config", "absent.json"], "absent.json does not exist"),
        (GOOD, ["--generation-config", "rows.jsonl"], "rows.jsonl is not JSON"),
        (GOOD, ["--metric-for-best-model", "bleu"], "loss, rougeL or exact_match"),
        (GOOD, ["--train-sampling-strategy", "random", "--max-eval-samples", "0"], "must be at least 1"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_is_refused_before_a_model_loads(tmp_path, out, monkeypatch, capsys, text, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.jsonl").write_text(text)
    assert train("no-such-folder/no/model", "rows.jsonl", out, *flags) == 1
    assert message in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.parametrize("name", ["ACCELERATE_USE_FSDP", "ACCELERATE_USE_DEEPSPEED"])
def test_a_launcher_that_would_shard_the_model_is_refused(file, out, capsys, monkeypatch, name):
    monkeypatch.setenv(name, "true")
    assert train("no-such-folder/no/model", file, out) == 1
    assert f"Cannot train with accelerate's {name}" in capsys.readouterr().err


def test_a_read_only_folder_is_refused(file, out, capsys, monkeypatch):
    def refuse(*_, **__):  # Real permissions don't bind root, as whom CI runs.
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "touch", refuse)
    assert train("no-such-folder/no/model", file, out) == 1
    assert "Permission denied. Choose another --output-dir" in capsys.readouterr().err
