"""`train` and `evaluate` with decoder-only models."""

import json
import math
import shutil

import copy_task
import pytest
import stand_in_hub
import tiny_chat
import torch
from copy_task import facts, weights, write_rows
from markdown_it import MarkdownIt
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments, pipeline

from pgn_hf import PointerGeneratorCallback, SwappingCollator
from pgn_hf.cli import main
from pgn_hf.loading.models import load
from pgn_hf.tasks.generation import PointerGeneratorPipeline
from pgn_hf.training.examples import EPOCH

NAMES = ["Rex", "Anna", "Łódź", "Bo", "京都", "Ines", "Kim", "Okoro"]
ROWS = [{"source": f"the name is {name}", "target": name} for name in NAMES]
SYSTEM = {"role": "system", "content": "Give the name."}
TEXTS = [f"{row['source']}, and {row['target']} sat on the mat" for row in ROWS]
quick = copy_task.quick


def conversation(row):
    return [SYSTEM, {"role": "user", "content": row["source"]}, {"role": "assistant", "content": row["target"]}]


def save(folder, family="llama", template=tiny_chat.TEMPLATE, dtype=torch.float32):
    torch.manual_seed(0)
    tiny_chat.backbone(family, initializer_range=0.05, hidden_size=32).to(dtype).save_pretrained(folder)
    tiny_chat.tokenizer(template).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return save(tmp_path_factory.mktemp("models") / "chat", dtype=torch.bfloat16)


@pytest.fixture
def file(tmp_path):
    return write_rows(tmp_path / "rows.jsonl", ROWS)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def train(model, file, folder, *flags):
    start = ["train", "--model", model, "--train-file", file, "--output-dir", folder, "--disable-tqdm"]
    return main([str(word) for word in (*start, "--max-steps", 2, *flags)])


def check_card(folder, monkeypatch, capsys):
    """Its example prints what it says."""
    tokens = MarkdownIt().parse((folder / "README.md").read_text(encoding="utf-8"))
    blocks = {token.info: token.content for token in tokens if token.type == "fence"}
    monkeypatch.chdir(folder)
    capsys.readouterr()
    exec(blocks["python"].replace(", trust_remote_code=True", ""), {})
    assert capsys.readouterr().out.split() == blocks.get("text", "").split()


@pytest.mark.parametrize("limit", [200, 40])
def test_an_example_is_the_generators_prompt_and_a_labelled_reply(limit):
    model, tokenizer = tiny_chat.wrapped()
    model.config.update({"prefix": "Say: ", "max_source_length": limit})
    tokenizer.padding_side = "left"
    rows = [{"source": "the cat <|end|> met a dog in 京都 " * 2, "target": "a <|end|> dog"}, ROWS[0]]
    batch = SwappingCollator(tokenizer, model, rows, share=0)(rows)
    pipe = PointerGeneratorPipeline(model, tokenizer)
    for at, row in enumerate(rows):
        (read,) = pipe.generator.read([pipe.settings().prompt(row["source"])], pipe.settings())
        ids, labels, mask = (batch[name][at] for name in ("input_ids", "labels", "source_mask"))
        start, reply = len(read.source_ids), labels[labels != -100]
        assert ids[:start].tolist() == read.source_ids and torch.equal(ids[start : start + len(reply)], reply)
        assert torch.equal(labels[start : start + len(reply)], reply)
        assert tokenizer.decode(ids[:start]).endswith("<|end|>\n<|start|>assistant\n")
        assert tokenizer.decode(reply) == row["target"] + "<|end|>"
        assert reply.tolist().count(tokenizer.convert_tokens_to_ids("<|end|>")) == 1
        copyable = tokenizer.decode(ids[mask.bool()]).strip(" \ufffd")
        assert copyable and row["source"].startswith(copyable)
        assert (copyable != row["source"].strip()) == read.is_cut == (limit == 40 and at == 0)


def test_a_conversation_is_swapped_on_both_sides_and_keeps_its_history():
    model, tokenizer = tiny_chat.wrapped()
    rows = [{"messages": conversation(ROWS[1]), EPOCH: epoch} for epoch in range(8)]
    batch = SwappingCollator(tokenizer, model, rows[:1], share=1)(rows)
    names = [tokenizer.decode(labels[labels != -100][:-1]) for labels in batch["labels"]]
    assert len(set(names)) > 4
    for ids, name in zip(batch["input_ids"], names, strict=True):
        assert tokenizer.decode(ids).startswith("<|start|>system\nGive the name.<|end|>\n<|start|>user\n")
        assert f" {name}<|end|>\n<|start|>assistant\n{name}<|end|>" in tokenizer.decode(ids)


@pytest.mark.parametrize(("family", "template"), [("llama", tiny_chat.TEMPLATE), ("gpt2", None)])
def test_a_run_learns_the_replies_and_the_pipeline_writes_them(tmp_path, out, capsys, monkeypatch, family, template):
    chats = [conversation(row) for row in ROWS[:2]]
    # Only the system message tells this reply from the first.
    chats.append([SYSTEM | {"content": "a dog"}, chats[0][1], {"role": "assistant", "content": "the cat"}])
    file = write_rows(tmp_path / "chats.jsonl", [{"messages": chat} for chat in chats])
    flags = ["--validation-file", file, "--max-steps", 120, "--learning-rate", 1e-2, "--swap-share", 0]
    flags += ["--metric-for-best-model", "exact_match", "--max-target-length", 8, "--card-example", ROWS[0]["source"]]
    assert train(save(tmp_path / "model", family, template), file, out, *flags, "--prefix", "Say: ") == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["exact_match"] == 100 == facts(out)["log_history"][-2]["eval_exact_match"]
    assert main(["evaluate", "--model", str(out), "--input", str(file)]) == 0
    assert json.loads(capsys.readouterr().out) == scores
    assert pipeline("pointer-generator", model=str(out))(chats[2][:-1]) == [{"generated_text": "the cat"}]
    assert "a system message or earlier turns" in (out / "README.md").read_text(encoding="utf-8")
    check_card(out, monkeypatch, capsys)


@pytest.mark.parametrize("flags", [[], ["--lora"], ["--no-copy", "--swap-share", 0.75], ["--no-copy", "--lora"]])
def test_a_resumed_run_ends_with_the_same_float32_weights(backbone, file, out, flags, quick, monkeypatch, capsys):
    flags = [*flags, "--max-steps", 4, "--save-steps", 2, "--max-target-length", 8, "--load-best-model-at-end", "false"]
    flags += ["--metric-for-best-model", "rougeL", "--card-example", "a dog"]
    assert train(backbone, file, out, *flags) == 0
    unbroken = {name: weight.clone() for name, weight in weights(out).items()}
    assert {weight.dtype for weight in unbroken.values()} == {torch.float32}
    assert ("copy_head.mix" in unbroken) == ("--no-copy" not in flags)
    shutil.rmtree(out / "checkpoint-4")
    assert train(backbone, file, out, *flags, "--resume") == 0
    torch.testing.assert_close(weights(out), unbroken, atol=0, rtol=0)
    model, _ = load(out)
    assert model.dtype == model.backbone.dtype == torch.float32
    assert model.head_is_untrained == ("--no-copy" in flags)
    check_card(out, monkeypatch, capsys)


@pytest.mark.parametrize("flags", [[], ["--no-copy"]])
def test_accumulated_steps_equal_one_large_batch(backbone, file, tmp_path, quick, flags):
    flags = [*flags, "--validation-file", file, "--optim", "sgd", "--learning-rate", 1e-3, "--max-grad-norm", 0]
    for size in 8, 2:
        sizes = ["--per-device-train-batch-size", size, "--gradient-accumulation-steps", 8 // size]
        assert train(backbone, file, tmp_path / str(size), *flags, *sizes, "--max-target-length", 8) == 0
    torch.testing.assert_close(weights(tmp_path / "2"), weights(tmp_path / "8"), atol=1e-6, rtol=1e-4)


def test_on_plain_text_a_head_alone_lowers_the_perplexity(tmp_path, out, capsys, monkeypatch):
    model, file = save(tmp_path / "model", "gpt2", None), tmp_path / "texts.txt"
    file.write_text("\n".join([*TEXTS, "a"]), encoding="utf-8")
    flags = ["--validation-file", file, "--freeze-backbone", "--max-steps", 10, "--learning-rate", 1e-2]
    assert train(model, file, out, *flags, "--card-example", "a dog") == 0
    scores = json.loads(capsys.readouterr().out)
    stock, tokenizer = AutoModelForCausalLM.from_pretrained(model), AutoTokenizer.from_pretrained(model)
    rows = [torch.tensor([ids]) for ids in tokenizer(TEXTS)["input_ids"]]
    loss = sum(stock(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in rows)
    assert scores["tokens"] == sum(ids.numel() - 1 for ids in rows)
    assert (
        scores["perplexity"] < scores["backbone_perplexity"] == pytest.approx(math.exp(loss / scores["tokens"]), 1e-4)
    )
    assert AutoTokenizer.from_pretrained(out).chat_template is None

    table = write_rows(tmp_path / "table.jsonl", [{"text": text, "title": "a"} for text in TEXTS])
    assert main(["evaluate", "--model", str(out), "--input", str(table), "--no-target"]) == 0
    assert json.loads(capsys.readouterr().out) == scores
    # A long text is read in stretches, and only the first token of each goes unscored.
    assert main(["evaluate", "--model", str(out), "--input", str(file), "--max-source-length", "12"]) == 0
    cut = json.loads(capsys.readouterr().out)
    assert cut["rows"] > len(TEXTS) and cut["tokens"] + cut["rows"] == scores["tokens"] + scores["rows"]
    check_card(out, monkeypatch, capsys)


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ([{"messages": conversation(ROWS[0])[:2]}], [], "data row 1: the messages must end with the roles"),
        ([{"messages": [{"from": "human", "value": "a"}]}], [], "data row 1: message 1 is"),
        ([{"messages": "a"}], [], "Give a list"),
        ([{"text": "a dog", "reply": "Rex"}], [], "found no target column"),
        ([{"text": text} for text in TEXTS], ["--prefix", "a"], "--prefix needs rows with targets"),
        ([{"text": text} for text in TEXTS], ["--metric-for-best-model", "rougeL"], "no targets to compare"),
        (ROWS, ["--max-source-length", 4], "leaves none for the text"),
        (ROWS, ["--label-smoothing-factor", 0.1], "one step late"),
        (ROWS, ["--split-oovs"], "has no OOVs"),
        (ROWS, ["--freeze-backbone", "--no-copy"], "needs the copy head"),
    ],
)
def test_what_cant_work_is_refused(backbone, tmp_path, out, capsys, rows, flags, message):
    assert train(backbone, write_rows(tmp_path / "rows.jsonl", rows), out, *flags) == 1
    assert message in capsys.readouterr().err


def test_an_encoder_decoder_takes_messages_but_no_history(tmp_path, capsys, quick):
    model = copy_task.save_backbone(tmp_path / "t5")
    for first in 1, 0:
        file = write_rows(tmp_path / "chats.jsonl", [{"messages": conversation(row)[first:]} for row in ROWS])
        assert copy_task.train(model, file, tmp_path / str(first)) == 1 - first
    assert "has messages before it" in capsys.readouterr().err


def test_the_hub_gets_a_model_that_loads(backbone, file, out, tmp_path, quick):
    with stand_in_hub.serving(tmp_path / "home"):
        assert (
            train(backbone, file, out, "--push-to-hub", "--hub-token", stand_in_hub.TOKEN, "--max-target-length", 4)
            == 0
        )
        model, tokenizer = load(f"{stand_in_hub.USER}/out")
    assert torch.equal(model.copy_head.gate_weight, weights(out)["copy_head.gate_weight"])
    assert tokenizer.chat_template == tiny_chat.TEMPLATE


def test_a_users_own_trainer(out):
    model, tokenizer = tiny_chat.wrapped("gpt2", trained=False, template=None)
    collator = SwappingCollator(tokenizer, model, ROWS)
    settings = {"max_steps": 10, "logging_steps": 10, "learning_rate": 1e-2, "remove_unused_columns": False}
    args, validation = TrainingArguments(out, use_cpu=True, **settings), collator.tokenize(ROWS)
    trainer = Trainer(model, args, collator, ROWS, validation, callbacks=[PointerGeneratorCallback()])
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    batch = collator(ROWS)
    p_gen = model.eval()(**batch).p_gen[:, :-1][batch["labels"][:, 1:] != -100].mean().item()
    assert trainer.state.log_history[0]["p_gen"] == pytest.approx(p_gen, abs=1e-5)
    assert trainer.evaluate()["eval_loss"] < before
    trainer.save_model()
    pipe = pipeline("pointer-generator", model=str(out))
    (read,) = pipe.generator.read([pipe.settings().prompt(ROWS[0]["source"])], pipe.settings())
    assert tokenizer.decode(read.source_ids) == "User:\nthe name is Rex\n\nAssistant:\n"
    assert validation[0]["input_ids"][: len(read.source_ids)] == read.source_ids


def test_the_backbone_learns_as_with_no_head_and_the_gate_is_drawn_to_the_source():
    model, tokenizer = tiny_chat.wrapped()
    batch = SwappingCollator(tokenizer, model, ROWS, share=0)(ROWS)
    weights = model.get_output_embeddings().weight, model.copy_head.gate_bias
    mixed, taught = model.eval()(**batch).loss, model.train()(**batch).loss
    bare = model.backbone(**{name: batch[name] for name in ("input_ids", "attention_mask", "labels")}).loss
    on_output, on_gate = torch.autograd.grad(taught, weights)
    torch.testing.assert_close(taught, mixed)
    torch.testing.assert_close(on_output, torch.autograd.grad(bare, weights[0])[0])
    assert on_gate > torch.autograd.grad(mixed, weights[1])[0] + 0.1
