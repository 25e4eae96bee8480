import json
import random
import string

import copy_task
import datasets
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import pgn_hf
from pgn_hf.cli import main
from pgn_hf.loading.models import load
from pgn_hf.training.lstm import LstmArguments, build_lstm

NAMES = ["Anna", "Bertil", "Chen", "Dmitri", "Esi", "Farid", "Gunn", "Hana"]
SCORES = ["2-0", "3-1", "1-0", "4-2", "5-3", "2-1", "6-0", "7-4"]
EIGHT = {
    f"Today {name} won the final {score} at home.": f"{name} wins {score}, doesn't gloat"
    for name, score in zip(NAMES, SCORES, strict=True)
}
SMALL = ["--embedding-size", "16", "--encoder-hidden-size", "16"]
quick = copy_task.quick
pytestmark = pytest.mark.usefixtures("quick")


def train(tmp_path, pairs, *flags, model="lstm", name="model"):
    path = tmp_path / "pairs.jsonl"
    path.write_text("".join(json.dumps({"source": s, "target": t}) + "\n" for s, t in pairs.items()))
    files = ["--train-file", path, "--validation-file", path, "--output-dir", tmp_path / name]
    flags = [*files, "--max-target-length", 40, "--logging-steps", 100, "--disable-tqdm", *flags]
    assert main(["train", "--model", str(model), *map(str, flags)]) == 0
    return tmp_path / name


def generate(capsys, model, texts):
    capsys.readouterr()
    assert main(["generate", "--model", str(model), *texts]) == 0
    return capsys.readouterr().out.splitlines()


def history(folder):
    return json.loads((folder / "training_run.json").read_text())["log_history"]


def dataset(pairs):
    return datasets.Dataset.from_dict({"source": list(pairs), "target": list(pairs.values())})


def test_eight_pairs_are_learned_and_a_new_name_is_copied(tmp_path, capsys):
    model = train(tmp_path, EIGHT)
    outputs = generate(capsys, model, [*EIGHT, "Today Łukasz won the final 9-8 at home."])
    assert outputs == [*EIGHT.values(), "Łukasz wins 9-8, doesn't gloat"]


def test_without_copying_the_output_has_its_spacing_and_never_unk(tmp_path, capsys):
    pairs = {"苹果今天推出iPhone 15。": "iPhone 15发布", "Prices rose by 3.5% in May.": "Up 3.5% (didn't fall), 2-0"}
    model = train(tmp_path, pairs, "--no-copy", "--max-steps", 60, "--learning-rate", 0.03, "--dropout", 0, *SMALL)
    assert generate(capsys, model, pairs) == list(pairs.values())

    bare, tokenizer = AutoModel.from_pretrained(model), AutoTokenizer.from_pretrained(model)
    assert isinstance(bare, pgn_hf.LstmSeq2SeqForConditionalGeneration)
    batch = tokenizer(list(pairs), padding=True, return_tensors="pt")
    assert tokenizer.batch_decode(bare.generate(**batch), skip_special_tokens=True) == list(pairs.values())
    with torch.no_grad():
        bare.lm_head.bias[tokenizer.unk_token_id] = 100
    assert tokenizer.unk_token_id not in bare.generate(**batch)


def test_matching_keeps_its_place_in_a_copy_longer_than_any_it_has_seen(tmp_path, capsys):
    rng = random.Random(0)

    def text(length):
        return " ".join("".join(rng.choices(string.ascii_lowercase, k=5)) for _ in range(length))

    pairs = {f"well, {words}": words for words in (text(rng.randint(3, 12)) for _ in range(320))}
    model = train(tmp_path, pairs, "--max-steps", 100, "--learning-rate", 0.02, "--max-eval-samples", 4, *SMALL)
    long = text(35)
    assert generate(capsys, model, [f"well, {long}"]) == [long]


@pytest.mark.parametrize("no_copy", [[], ["--no-copy"]])
@pytest.mark.parametrize(
    ("flags", "text", "words"),
    [
        ([], "北京大学开学了", ["北", "京", "大", "学", "开", "学", "了"]),
        ([], "北京 大学 开学 了", ["北京", "大学", "开学", "了"]),
        (["--segment", "jieba"], "北京大学开学了", ["北京大学", "开学", "了"]),
    ],
)
def test_the_checkpoint_cuts_chinese_as_it_was_trained_to(flags, text, words, no_copy, tmp_path):
    folder = train(tmp_path, {text: text}, "--max-steps", 1, "--vocab-size", 20, *flags, *no_copy, *SMALL)
    for tokenizer in (AutoTokenizer.from_pretrained(folder), load(folder)[1]):
        assert tokenizer.tokenize(text) == words
        assert tokenizer.decode(tokenizer(text)["input_ids"], skip_special_tokens=True) == text


@pytest.mark.parametrize("segment", ["char", "jieba", "space"])
def test_copied_words_come_back_with_their_spacing(segment):
    model, plain = build_lstm(dataset({"a": "b"}), LstmArguments(segment=segment))
    _, tokenizer = pgn_hf.add_copy_head(model, plain)
    texts = ["Won 2-0, don't (3.5%); f(x).Then \"Bob's\" </s>", "苹果iPhone 15发布，售价 5999 元。"]
    batch = tokenizer(texts, text_target=texts)
    assert batch["labels"] == batch["input_ids"]
    assert tokenizer.batch_decode(batch["labels"], source_oovs=batch["source_oovs"], skip_special_tokens=True) == texts


def test_coverage_starts_late_and_only_then_is_the_best_step_chosen(tmp_path):
    flags = ["--max-steps", 8, "--eval-steps", 2, "--save-total-limit", 9, "--logging-steps", 1, *SMALL]
    flags += ["--dropout", 0, "--word-dropout", 0]
    plain, late = train(tmp_path, EIGHT, *flags), train(tmp_path, EIGHT, *flags, "--coverage-weight", 1, name="late")
    without, with_it = ([log["loss"] for log in history(run) if "loss" in log] for run in (plain, late))
    assert with_it[:6] == without[:6]
    assert with_it[6] > without[6]
    assert [log["step"] for log in history(late) if "eval_loss" in log] == [8]
    model = AutoModel.from_pretrained(late)
    assert (model.config.coverage_weight, model.backbone.config.coverage) == (1, True)
    assert model.backbone.decoder.attention.coverage_vector.any()

    second = AutoModel.from_pretrained(
        train(tmp_path, EIGHT, *flags[:2], "--coverage-weight", 1, model=plain, name="2")
    )
    assert second.backbone.config.coverage
    assert second.backbone.decoder.attention.coverage_vector.any()


def test_rare_words_stay_out_unless_a_target_has_no_other_way_to_them():
    def words(no_copy=False, **settings):
        return build_lstm(dataset(EIGHT), LstmArguments(**settings), no_copy=no_copy)[1].get_vocab().keys()

    assert {"Today", "gloat"} <= words() and not {"Anna", "2-0"} & words()
    assert {"Anna", "2-0"} <= words(no_copy=True)
    assert {"Anna", "2-0"} <= words(vocab_size=1000)
    assert len(words(vocab_size=10)) == 10


@pytest.mark.parametrize("tied", [False, True])
def test_embeddings_start_from_a_file(tied, tmp_path):
    path = tmp_path / "glove.txt"
    path.write_text("today 1 2 3\nwins 4 5 6\n")
    with pytest.warns(UserWarning, match="start at random"):
        model, tokenizer = build_lstm(dataset(EIGHT), LstmArguments(embeddings=str(path), tie_word_embeddings=tied))
        for side in (model.encoder, model.decoder):
            ids = tokenizer.convert_tokens_to_ids(["Today", "wins"])
            assert side.embed_tokens.weight[ids].tolist() == [[1, 2, 3], [4, 5, 6]]
        with pytest.raises(ValueError, match="vectors of 3 numbers, not 8"):
            build_lstm(dataset(EIGHT), LstmArguments(embeddings=str(path), embedding_size=8))


@pytest.mark.parametrize(
    ("flags", "start"), [([], 0.1), (["--optim-args", "eps=1e-8, initial_accumulator_value=0.5"], 0.5)]
)
def test_adagrad_starts_its_sums_above_zero(tmp_path, flags, start):
    folder = train(tmp_path, EIGHT, "--optim", "adagrad", "--max-steps", 1, *flags, *SMALL)
    state = torch.load(folder / "checkpoint-1" / "optimizer.pt", weights_only=True)["state"]
    assert min(entry["sum"].min() for entry in state.values()) == pytest.approx(start)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--vocab-size", "2"], "vocab_size is 2"),
        (["--attention", "dot", "--decoder-hidden-size", "64"], "Set decoder_hidden_size to 256"),
        (["--embeddings", "absent.txt"], "absent.txt does not exist"),
        (["--coverage-start", "0.5"], "goes with --coverage-weight"),
        (["--coverage-weight", "1", "--coverage-start", "1"], "below 1"),
    ],
)
def test_bad_flags_are_refused_before_any_data_is_read(flags, message, tmp_path, capsys):
    assert main(["train", "--model", "lstm", "--train-file", "none.csv", "--output-dir", str(tmp_path), *flags]) == 1
    assert message in capsys.readouterr().err
