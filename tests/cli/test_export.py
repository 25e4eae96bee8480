"""A trace takes many seconds, so two models are traced, once each. PGN_HF_TRACED="bart umt5" names other types."""

import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import tiny
import torch
from tokenizer_kinds import PARTS, TOKENIZERS

from pgn_hf import PointerGeneratorTokenizer, add_copy_head
from pgn_hf.cli import main
from pgn_hf.deploy.export import folder as exporting
from pgn_hf.deploy.export import run
from pgn_hf.deploy.export.check import PROBES, Agreement
from pgn_hf.deploy.export.int8 import quantize
from pgn_hf.deploy.export.settings import tokenizer_settings
from pgn_hf.loading.models import load

STORED = Path(__file__).parents[1] / "stored/v1"
TRACED = os.environ.get("PGN_HF_TRACED", "t5 lstm").split()
TEXTS = [*tiny.SOURCES, "李", " ".join(tiny.WORDS * 2)]


def build(kind):
    if kind == "lstm":
        return add_copy_head(*tiny.lstm(std=0.5, match_length=3, attention="additive", coverage=True), max_oovs=8)
    shape = (
        {"num_layers": 1, "d_model": 32, "d_kv": 16}
        if kind.endswith("t5")
        else {"encoder_layers": 1, "decoder_layers": 1}
    )
    model, tokenizer = add_copy_head(tiny.backbone(kind, **shape), tiny.unigram_tokenizer(), max_oovs=8, gate_start=0.5)
    torch.nn.init.normal_(model.copy_head.gate_weight, std=0.02)
    return model, tokenizer


def export(model, folder, *flags):
    return main(["export", "--model", str(model), "--output-dir", str(folder), *map(str, flags)])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A kind's checkpoint and its export. The checkpoint has a prefix and beams."""
    root = tmp_path_factory.mktemp("export")

    def get(kind):
        checkpoint, folder = root / kind, root / f"{kind} 导出"
        if not checkpoint.exists():
            torch.manual_seed(0)
            model, tokenizer = build(kind)
            model.config.prefix = "copy: "
            model.generation_config.update(num_beams=3, max_new_tokens=10, min_new_tokens=3, no_repeat_ngram_size=1)
            for part in model, tokenizer:
                part.save_pretrained(checkpoint)
            assert export(checkpoint, folder) == 0
        return checkpoint, folder

    return get


@pytest.fixture
def t5(exported, monkeypatch):
    """T5's checkpoint and export. Any further export gets the same graphs, whatever its model."""
    checkpoint, folder = exported("t5")
    graphs = list(folder.glob("*.onnx"))
    monkeypatch.setattr(exporting, "write_graphs", lambda _, __, to: [shutil.copy(graph, to) for graph in graphs])
    return checkpoint, folder


@pytest.fixture(scope="module")
def bare_python(exported, tmp_path_factory):
    """Runs the Python of a fresh environment, installed as an export's README says. It has the latest `tokenizers`."""
    venv.create(folder := tmp_path_factory.mktemp("venv"), symlinks=True)
    python = folder / "bin/python"
    install = shlex.split(re.search(r"^pip (.*)", (exported("t5")[1] / "README.md").read_text(), re.MULTILINE)[1])
    environment = os.environ | {"PYTHONPATH": "", "PYTHONUTF8": "1"}
    pip = [sys.executable, "-m", "pip", "--python", python, *install, "--quiet", "--no-compile"]
    subprocess.run(pip, env=environment, check=True)
    return lambda *words, stdin=b"": subprocess.run([python, *words], input=stdin, env=environment, capture_output=True)


def outputs_of_generate(checkpoint):
    model, tokenizer = load(checkpoint)
    batch = tiny.batch(tokenizer, [f"copy: {text}" for text in TEXTS])
    texts = tokenizer.batch_decode(model.generate(**batch), skip_special_tokens=True, source_oovs=batch["source_oovs"])
    return [text.strip() for text in texts]


@pytest.mark.parametrize("kind", TRACED)
def test_the_folder_gives_generates_outputs_without_torch(kind, exported, bare_python):
    checkpoint, folder = exported(kind)
    assert b"No module named 'torch'" in bare_python("-c", "import torch").stderr
    done = bare_python(folder / "run.py", *TEXTS)
    wanted = outputs_of_generate(checkpoint)
    assert done.stdout.decode().splitlines() == wanted, done.stderr
    assert any("李" in text for text in wanted)
    # Neither a batch of one nor a source of one token was traced.
    runner, (model, _) = run.Model(folder), load(checkpoint)
    assert [result["generated_text"] for result in runner(TEXTS, batch_size=1)] == wanted
    assert runner.generate([[5]]) == model.generate(torch.tensor([[5]])).tolist()


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_the_latest_tokenizers_reads_prose_as_the_model_does_and_loses_nothing_of_the_rest(kind, t5, bare_python):
    plain, draw = TOKENIZERS[kind](), random.Random(0)
    ours = PointerGeneratorTokenizer(plain, len(plain) + 2, max_oovs=99)
    told = tokenizer_settings(ours, SimpleNamespace(src_lang=None, max_source_length=999))
    words = [
        *tiny.WORDS[:4],
        "Łódź's",
        "banana",
        "李明",
        "北京。",
        "(3.5),",
        "don't",
        "naïve",
        "ﬁn",
        "👩‍👩‍👧",
        "{name}",
    ]
    prose = [*PROBES, *(" ".join(draw.choices(words, k=6)) for _ in range(60))]
    others = ["".join(draw.choices(PARTS, k=8)) for _ in range(60)]
    script = """import json, sys; sys.path.append(sys.argv[1]); import run
saved, told, texts = json.load(sys.stdin)
tokenizer = run.SlotTokenizer(saved, told)
print(json.dumps([(each.ids, tokenizer.decode(each.ids, each.oovs)) for each in map(tokenizer.encode, texts)]))"""
    job = json.dumps([plain.backend_tokenizer.to_str(), told, prose + others]).encode()
    done = bare_python("-B", "-c", script, t5[1], stdin=job)
    assert not done.stderr
    for text, (ids, back) in zip(prose + others, json.loads(done.stdout), strict=True):
        wanted = ours(text, verbose=False)
        due = ours.decode(wanted["input_ids"], skip_special_tokens=True, source_oovs=wanted["source_oovs"])
        assert ours.finder.key(back) in (ours.finder.key(text), ours.finder.key(due))
        assert text in others or (ids, back) == (wanted["input_ids"], due)


def test_the_docs_example_runs(t5, bare_python, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/deploying.md").read_text("utf-8").partition("## Exporting")[2]
    first, second = map(shlex.split, re.findall(r"^\$ (.*)", page, re.MULTILINE))
    monkeypatch.chdir(tmp_path)
    assert main([str(t5[0]) if word == "google-t5/t5-small" else word for word in first[1:]]) == 0
    assert len(bare_python(*second[1:]).stdout.splitlines()) == 1


def test_a_damaged_graph_is_named(t5, bare_python, tmp_path):
    folder = shutil.copytree(t5[1], tmp_path / "folder")
    (folder / "decoder.onnx").write_bytes((folder / "decoder.onnx").read_bytes()[:1000])
    assert re.match(rb"error: Cannot load .*decoder.onnx", bare_python(folder / "run.py", "a").stderr)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGPIPE")
def test_the_runner_stops_quietly_when_its_reader_has_left(t5, bare_python):
    script = "import os, runpy, sys; reader, writer = os.pipe(); os.close(reader); os.dup2(writer, 1)\n"
    done = bare_python("-c", script + "runpy.run_path(sys.argv.pop(), run_name='__main__')", "a", t5[1] / "run.py")
    assert done.returncode == -signal.SIGPIPE and b"Error" not in done.stderr


def test_the_runner_reads_standard_input(t5, bare_python):
    checkpoint, folder = t5
    done = bare_python(folder / "run.py", stdin="\r\n".join(["", *TEXTS]).encode("utf-8-sig"))
    assert done.stdout.decode().splitlines() == ["", *outputs_of_generate(checkpoint)]
    done = bare_python(folder / "run.py", stdin="a\n北京".encode("gbk"))
    assert done.returncode == 1 and re.fullmatch(rb"error: Text 2 .* UTF-8\.\s*", done.stderr)


@pytest.mark.parametrize("kind", ["t5", "lstm"])
def test_the_readme_states_each_tensor_truly(kind, exported):
    _, folder = exported(kind)
    rows = re.findall(r"^\| (?:in|out) \| `(.*)` \| (.*) \| (.*) \|$", (folder / "README.md").read_text(), re.MULTILINE)
    runner = run.Model(folder)
    source = {"input_ids": np.full((4, 9), 5), "attention_mask": np.ones((4, 9), np.int64)}
    inputs = runner.encoder(source) | {"token": np.full(4, 5)}
    tensors = source | inputs | runner.decoder(inputs)
    assert {name for name, *_ in rows} == set(tensors)
    sizes = {"batch": 4, "source": 9, "written": 0, "written + 1": 1}
    for name, dtype, shape in rows:
        assert tensors[name].dtype == {"float": "float32"}.get(dtype, dtype)
        assert list(tensors[name].shape) == [int(sizes.get(size, size)) for size in shape.split(", ")]
    assert not any(Path(torch.__file__).parent.as_posix().encode() in file.read_bytes() for file in folder.iterdir())


def test_int8_quantizes_every_matrix_and_reports_on_the_users_texts(t5, tmp_path, capsys):
    (tmp_path / "texts.csv").write_text("id,text\n" + "".join(f'1,"{text}"\n' for text in TEXTS[:3]), "utf-8")
    assert export(t5[0], tmp_path / "int8", "--int8", "--input", tmp_path / "texts.csv") == 0
    found = run.Model(tmp_path / "int8")(TEXTS[:3])
    equal = sum(
        result["generated_text"] == text for result, text in zip(found, outputs_of_generate(t5[0])[:3], strict=True)
    )
    assert f"{equal} of 3 outputs equal" in capsys.readouterr().out
    for name in exporting.GRAPHS:
        weights = onnx.load(tmp_path / "int8" / name).graph.initializer
        large = [weight for weight in weights if np.prod(weight.dims) >= 32 * 32]
        assert {weight.data_type for weight in large} == {onnx.TensorProto.UINT8}


def test_int8_multiplies_by_a_large_tied_embedding_in_8_bits(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
        tied (int64[1] token) => (float[1, 9000] logits) {
            [embed] state = Gather(embedding, token)
            [turn] weight = Transpose<perm = [1, 0]>(embedding)
            [score] logits = MatMul(state, weight)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(torch.randn(9000, 32).numpy(), "embedding"))
    onnx.save(model, path := tmp_path / "tied.onnx")
    quantize(path)
    assert [node.op_type for node in onnx.load(path).graph.node] == ["Gather", "DequantizeLinear", "MatMulNBits"]


def test_int8_keeps_a_large_graphs_weights_beside_it(t5, tmp_path):
    whole, apart = (shutil.copytree(t5[1], tmp_path / name) for name in ("whole", "apart"))
    onnx.save(
        onnx.load(whole / "decoder.onnx"),
        apart / "decoder.onnx",
        save_as_external_data=True,
        location="decoder.onnx.data",
    )
    before = (apart / "decoder.onnx.data").stat().st_size
    for folder in whole, apart:
        quantize(folder / "decoder.onnx")
    assert (apart / "decoder.onnx.data").stat().st_size < before
    assert run.Model(apart)(TEXTS) == run.Model(whole)(TEXTS)


@pytest.mark.parametrize("flags", [[], ["--int8"]])
def test_graphs_that_disagree_leave_the_earlier_export_as_it_was(flags, t5, tmp_path, capsys):
    torch.manual_seed(1)
    for part in build("t5"):
        part.save_pretrained(tmp_path / "other")
    folder = shutil.copytree(t5[1], tmp_path / "folder")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    assert export(tmp_path / "other", folder, "--overwrite", "--max-new-tokens", 5, *flags) == 1
    assert "disagree with the torch model" in capsys.readouterr().err
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_int8_with_too_coarse_weights_fails_the_check(t5, tmp_path, monkeypatch, capsys):
    def coarsely(path):
        model = onnx.load(path)
        for weight in model.graph.initializer:
            if len(weight.dims) == 2 and min(weight.dims) >= 32:
                values = onnx.numpy_helper.to_array(weight)
                step = np.abs(values).max() / 7  # 4 bits, with one scale.
                weight.CopyFrom(onnx.numpy_helper.from_array((values / step).round() * step, weight.name))
        onnx.save(model, path)
        quantize(path)

    monkeypatch.setattr("pgn_hf.deploy.export.int8.quantize", coarsely)
    assert export(t5[0], tmp_path / "folder", "--int8") == 1
    assert "Leave out --int8" in capsys.readouterr().err
    assert not list((tmp_path / "folder").glob("*"))


@pytest.mark.parametrize(("last", "others"), [(0.3, 0.0), (0.06, 0.06), (np.nan, 0.0)])
def test_int8_fails_for_one_ruined_text_as_for_a_drift_in_all(last, others):
    Agreement(0, [np.full(9, 0.01)] * 100).check(int8=True)
    with pytest.raises(ValueError, match="disagree"):
        Agreement(99, [np.full(9, others)] * 99 + [np.full(9, last)]).check(int8=True)


def test_only_an_export_is_overwritten_and_only_when_asked(t5, tmp_path, capsys):
    checkpoint, folder = t5[0], shutil.copytree(t5[1], tmp_path / "folder")
    assert export(checkpoint, folder) == 1
    assert "or --overwrite to replace" in capsys.readouterr().err
    assert export(checkpoint, checkpoint, "--overwrite") == 1
    assert "). Choose another --output-dir." in capsys.readouterr().err
    assert export(checkpoint, folder, "--overwrite", "--num-beams", 1, "--prefix", "name ") == 0
    settings = json.loads((folder / "settings.json").read_text())
    assert (settings["prefix"], settings["search"]["num_beams"]) == ("name ", 1)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("lstm-jieba", "jieba"),
        ("marian", "MarianTokenizer, is written in Python"),
        ("t5-no-copy", "without a copy head"),
    ],
)
def test_what_cannot_be_carried_is_refused_with_the_reason(name, reason, tmp_path, capsys):
    assert export(STORED / name, tmp_path / "folder") == 1
    assert reason in capsys.readouterr().err
    assert not (tmp_path / "folder").exists()


def test_a_backbone_that_is_not_traced_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"'led' backbone can't be exported.* t5, "):
        exporting.export(*tiny.wrapped("led"), tmp_path, {})


def test_a_tokenizer_that_does_more_than_its_file_is_refused(tmp_path, monkeypatch):
    model, tokenizer = build("t5")
    plain = tokenizer.backbone_tokenizer
    join = plain.convert_tokens_to_string
    monkeypatch.setattr(plain, "convert_tokens_to_string", lambda tokens: join(tokens).replace(" ", "  "))
    with pytest.raises(ValueError, match=r"does more than its tokenizer\.json holds"):
        exporting.export(model, tokenizer, tmp_path, {"max_new_tokens": 2})


def test_the_command_shows_none_of_the_libraries_logs(t5, tmp_path, warm_python):
    (script := tmp_path / "script.py").write_text(
        "import logging, shutil, sys\n"
        "from pgn_hf.cli import main\n"
        "from pgn_hf.deploy.export import folder\n"
        "folder.write_graphs = lambda _, __, to: shutil.copytree(sys.argv[1], to, dirs_exist_ok=True)\n"
        "main(['export', '--int8', '--model', sys.argv[2], '--output-dir', sys.argv[3]])\n"
        "logging.getLogger('library').info('noise')\n"
    )
    done = subprocess.run([*warm_python, script, t5[1], t5[0], tmp_path / "folder"], capture_output=True, text=True)
    assert done.stderr.splitlines() == ["Tracing the graphs...", "Comparing them with the torch model..."]


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert export("model", tmp_path) == 1
    assert "pgn_hf[onnx]" in capsys.readouterr().err
