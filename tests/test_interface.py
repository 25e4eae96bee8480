"""The names, arguments and flags that the docs show, each used as a user's program would."""

import json
import shlex
import shutil
from pathlib import Path

import evaluate
import pytest
import torch
import transformers
from transformers import AutoModel, AutoTokenizer, pipeline

import pgn_hf
from pgn_hf.cli import main

pytestmark = pytest.mark.filterwarnings(
    "error::DeprecationWarning:(pgn_hf|tests)", "error::FutureWarning", "ignore::UserWarning"
)

STORED = Path(__file__).parent / "stored/v1"
SOURCES = ["the cat met 李 in Łódź in 1987", "a dog sat on the mat", "the dog went to 京都", "a cat is a cat"]
TARGETS = ["李 in Łódź", "a dog sat", "to 京都", "a cat"]
DECODING = (
    "--prefix 'a ' --max-source-length 40 --device cpu --batch-size 2 --tuned --no-tuned --num-beams 2 "
    "--max-new-tokens 4 --min-new-tokens 1 --no-repeat-ngram-size 2 --length-penalty 1.5 --repetition-penalty 1.1 "
    "--coverage-penalty 0.1 --force-p-gen 0.5 --num_draft_tokens=2 --no-do-sample --do-sample --temperature 0.9 "
    "--top-k 5 --top-p 0.9 --seed 1 --verbatim --verbatim-terms terms.txt --verbatim-separators"
)
FILE = "--input rows.csv --source-column from --encoding utf-8"
DATASET = "--dataset corpus --dataset-config default --split 'validation[:2]'"
LANGUAGES = "--model mbart --src-lang zh_CN --tgt-lang de_DE"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command among the files that the commands below name, and returns the lines that it printed."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED / "t5", "model")
    pairs = list(zip(SOURCES, TARGETS, strict=True))
    files = {"rows.csv": ["from,to", *map(",".join, pairs)], "terms.txt": ["dog"]}
    files |= {"sources.txt": SOURCES, "targets.txt": TARGETS, "points.txt": ["0 0 1 0 0 1 0.2 0.2"]}
    files |= {"vectors.txt": [f"{word} {' '.join('12345678')}" for word in ("cat", "dog")]}
    for split in "train", "validation":
        files[f"corpus/{split}.jsonl"] = [json.dumps({"source": source, "target": target}) for source, target in pairs]
    Path("corpus").mkdir()
    for name, lines in files.items():
        Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    tokenizer = transformers.MBart50Tokenizer(vocab=[(t, -1.0) for t in ("<s>", "<pad>", "</s>", "<unk>", "▁", "a")])
    sizes = {
        f"{side}_{size}": 1 for side in ("encoder", "decoder") for size in ("layers", "attention_heads", "ffn_dim")
    }
    config = transformers.MBartConfig(vocab_size=len(tokenizer), d_model=4, decoder_start_token_id=2, **sizes)
    for part in tokenizer, transformers.MBartForConditionalGeneration(config):
        part.save_pretrained("mbart")

    def run(command):
        capsys.readouterr()
        status, printed = main(shlex.split(command)), capsys.readouterr()
        assert status == 0, printed.err
        assert "deprecat" not in printed.err.lower()
        return printed.out.splitlines()

    return run


def test_the_packages_names(tmp_path):
    plain = pgn_hf.build_word_tokenizer(SOURCES[1:], segment="char")
    config = pgn_hf.LstmSeq2SeqConfig(
        vocab_size=len(plain), embedding_size=8, encoder_hidden_size=8, decoder_hidden_size=16
    )
    backbone = pgn_hf.LstmSeq2SeqForConditionalGeneration(config)
    model, tokenizer = pgn_hf.add_copy_head(backbone, plain, max_oovs=8, split_oovs=False, prefix="a ")
    assert isinstance(model, pgn_hf.PointerGeneratorForConditionalGeneration)
    assert isinstance(model.config, pgn_hf.PointerGeneratorConfig)
    assert isinstance(tokenizer, pgn_hf.PointerGeneratorTokenizer)

    trainer = transformers.Seq2SeqTrainer(
        model,
        transformers.Seq2SeqTrainingArguments(tmp_path, max_steps=1, logging_steps=1, use_cpu=True),
        transformers.DataCollatorForSeq2Seq(tokenizer, model),
        [dict(tokenizer(source, text_target=target)) for source, target in zip(SOURCES, TARGETS, strict=True)],
        callbacks=[pgn_hf.PointerGeneratorCallback()],
    )
    trainer.train()
    assert "p_gen" in trainer.state.log_history[0]

    batch = tokenizer(SOURCES, padding=True, return_tensors="pt")
    guard = pgn_hf.VerbatimLogitsProcessor(
        tokenizer, SOURCES, source_oovs=batch["source_oovs"], terms=["dog"], separators=True, no_repeat_ngram_size=2
    )
    options = {"force_p_gen": 0.5, "coverage_penalty": 0.1, "num_draft_tokens": 2, "max_new_tokens": 5}
    ids = model.eval().generate(**batch, logits_processor=[guard], num_beams=2, **options)
    texts = guard.finish(tokenizer.batch_decode(ids, source_oovs=batch["source_oovs"], skip_special_tokens=True))
    assert len(texts) == 4
    assert "dog" not in texts[0].split()

    half = torch.full((1, 2), 0.5)
    mixed = pgn_hf.final_distribution(torch.tensor([[0, 2]]), half[:, :1], half, half, num_oovs=1)
    assert mixed.tolist() == [[0.5, 0.25, 0.25]]
    network = pgn_hf.PointerNetworkModel(pgn_hf.PointerNetworkConfig(input_size=1, hidden_size=8, constraint="unique"))
    assert network.generate(torch.rand(1, 3, 1), max_new_tokens=2, min_new_tokens=2).shape == (1, 2)


def test_the_pipelines_arguments():
    options = {"batch_size": 2, "prefix": "a ", "max_source_length": 12, "tuned": False, "trace": True}
    options |= {"verbatim": True, "verbatim_terms": ["dog"], "verbatim_separators": True}
    options |= {"force_p_gen": 0.5, "coverage_penalty": 0.1, "num_draft_tokens": 2, "max_new_tokens": 4}
    options |= {"num_beams": 3, "num_return_sequences": 2}
    pipe = pipeline("pointer-generator", model=str(STORED / "t5"))
    results = pipe(SOURCES, **options)
    assert results == pipeline("pointer-generator", model=str(STORED / "t5"), **options)(SOURCES)
    assert [len(sequences) for sequences in results] == [2] * 4
    assert results[0][0].keys() == {"generated_text", "trace", "source_truncated"}
    assert results[0][0]["trace"][0].keys() >= {
        *("id", "token", "text", "span", "oov", "probability", "p_gen", "copy_share", "source_span", "pointer"),
        "candidates",
    }

    done, plain = [], pipe(SOURCES)
    assert [result.keys() for result in plain] == [{"generated_text"}] * 4
    assert list(pipe.stream(SOURCES, 2, done.append)) == list(pipe(iter(SOURCES))) == plain
    assert sum(done) == 4
    assert pipe(SOURCES[0]) == plain[:1]
    parts = {
        "model": AutoModel.from_pretrained(STORED / "t5"),
        "tokenizer": AutoTokenizer.from_pretrained(STORED / "t5"),
    }
    assert pipeline("pointer-generator", **parts)(SOURCES) == plain


def test_the_imports_in_the_docs(run):
    from pgn_hf.data.reader import read_rows
    from pgn_hf.inference.explanation import explain
    from pgn_hf.inference.verbatim import missing
    from pgn_hf.training import metrics

    assert missing("2,200.5 kg, A-1042 dog", "2.200,5 kg", terms=["dog"], separators=True) == ["A-1042", "dog"]

    page = explain(pipeline("pointer-generator", model="model"), SOURCES, num_beams=2)
    page.save("page.html")
    assert "Łódź" in Path("page.html").read_text(encoding="utf-8")
    assert page._repr_html_().startswith("<iframe")

    rows = read_rows("rows.csv", source_columns=["from"], target_column="to", need_target=True, encoding="utf-8")
    assert rows.table[1] == {"from": SOURCES[1], "to": TARGETS[1]}
    assert rows.pairs()[1] == {"source": SOURCES[1], "target": TARGETS[1]}

    report = metrics.report(TARGETS, TARGETS, SOURCES, target_oovs=[["李"], [], ["京都"], []])
    assert (report["rougeL"], report["oov_recall"], report["invented_numbers"]) == (100, 100, 0)
    assert report["baselines"]["lead_1"]["rougeL"] < report["intervals"]["rougeL"][0]
    assert metrics.quick_scores(TARGETS, TARGETS) == {"rougeL": 100, "exact_match": 100}
    assert metrics.statistics(TARGETS, TARGETS).intervals(minus=metrics.statistics(SOURCES, TARGETS))["rougeL"][0] > 0
    module = evaluate.load(metrics.EVALUATE_MODULE)
    assert module.compute(predictions=TARGETS, references=TARGETS, sources=SOURCES)["rougeL"] == 100


def test_generate_and_explain(run):
    assert (
        len(run(f"generate --model model {DATASET}")) == len(run(f"generate {LANGUAGES} --max-new-tokens 3 a 李")) == 2
    )
    assert run(f"generate --model model {DECODING} {FILE} --json --trace --output out.jsonl --overwrite") == []
    first = json.loads(Path("out.jsonl").read_text(encoding="utf-8").splitlines()[0])
    assert first.keys() >= {"from", "to", "source", "generated_text", "trace", "missing"}

    for flags in f"--model model {DECODING} {FILE}", f"{LANGUAGES} --max-new-tokens 3 {DATASET}":
        run(f"explain {flags} --output page.html --overwrite --max-examples 1")
        assert "Łódź" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        (f"--model model {DECODING} {FILE} --target-column to", 4),
        (f"{LANGUAGES} --max-new-tokens 3 {DATASET}", 2),
        ("--input sources.txt --target-file targets.txt --predictions rows.csv --prediction-column to", 4),
    ],
)
def test_evaluate(run, flags, rows):
    (line,) = run(f"evaluate {flags}")
    assert json.loads(line)["rows"] == rows
    assert json.loads(line).keys() >= {"rouge1", "rougeLsum", "bleu", "chrf", "invented_numbers", "baselines"}


@pytest.mark.parametrize(
    "flags",
    [
        f"{LANGUAGES} --prefix 'a ' --max-source-length 40 --split-oovs --coverage-weight 1 --coverage-start 0.5 "
        "--lora --lora-rank 2 --patience 1 --resume --card-example 'a cat' --card-data-name Cats "
        "--train-file rows.csv --validation-file rows.csv --source-column from --target-column to --encoding utf-8",
        "--model lstm --vocab-size 30 --segment char --embeddings vectors.txt --embedding-size 8 "
        "--encoder-hidden-size 4 --decoder-hidden-size 8 --bidirectional --no-bidirectional --tie-word-embeddings "
        "--no-tie-word-embeddings --attention additive --match-length 2 --dropout 0.1 --word-dropout 0.1 "
        "--dataset corpus --dataset-config default --train-split train --validation-split validation",
        "--model lstm --no-copy --overwrite-output-dir --max-train-samples 3 --train-file sources.txt "
        "--train-target-file targets.txt --validation-file sources.txt --validation-target-file targets.txt",
    ],
    ids=["pretrained", "lstm", "no-copy"],
)
def test_train(run, flags):
    of_trainer = "--max-steps 2 --learning-rate 0.01 --per-device-train-batch-size 2 --generation-num-beams 2 --seed 1"
    (line,) = run(f"train {flags} --max-target-length 6 --max-eval-samples 2 --output-dir out {of_trainer}")
    assert json.loads(line)["rows"] == 2
    assert len(run("generate --model out 'a cat'")) == 1


def test_hull(run):
    assert run("hull solve --input points.txt --encoding utf-8 --num-beams 2 --plot hull.png") == ["1 2 3 1"]
    assert Path("hull.png").read_bytes().startswith(b"\x89PNG")
    sizes = "--max-points 5 --steps 1 --batch-size 2 --hidden-size 8 --num-hidden-layers 1"
    run(f"hull train --output-dir out --pointer additive {sizes} --seed 1 --learning-rate 0.01")
    assert len(run("hull solve --model out --input points.txt")) == 1
    for flags in (
        "--model out --input points.txt --encoding utf-8 --num-beams 2",
        "--points 5 6 --sets 2 --distribution gaussian --scale 2 --offset 1 --seed 1",
    ):
        assert json.loads("".join(run(f"hull evaluate {flags}")))


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out.startswith("pgn-hf ")
