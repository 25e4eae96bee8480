"""Each of Transformers' sequence-to-sequence types is refused with its reason, or passes the equivalences."""

import copy
import re
from datetime import date
from pathlib import Path

import pytest
import tiny
import torch
import transformers
from safetensors.torch import load_file
from torch.testing import assert_close
from transformers import AutoConfig, AutoModelForSeq2SeqLM, pipeline
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

import pgn_hf
from pgn_hf.engine.families import FAMILIES
from pgn_hf.modeling import backbones
from pgn_hf.modeling.architecture import TappedArchitecture

pytestmark = pytest.mark.filterwarnings("ignore:Version v4.12.0 introduces")  # From a bare EncoderDecoderModel.
CLOSE = {"atol": 2e-4, "rtol": 1e-4}
AUDIO = "audioflamingo3 glmasr granite_speech granite_speech_plus moss_transcribe_diarize musicflamingo nemo_speechlm"
AUDIO += " omniasr qwen2_audio qwen3_asr vibevoice_asr voxtral voxtral_realtime"
REFUSED = dict.fromkeys(AUDIO.split(), "reads audio|not an encoder-decoder") | {"fsmt": "needs a shared one"}


def plain_rows(tokenizer):
    sources, targets = ["the cat sat on a mat and went to the dog", "a dog"], ["the dog sat on a mat", "the cat went"]
    rows = tiny.batch(tokenizer, sources, targets)
    del rows["source_oovs"]
    return rows


def check_an_open_gate_gives_the_backbone(model_type):
    bare = tiny.backbone(model_type)
    model, tokenizer = pgn_hf.add_copy_head(copy.deepcopy(bare), tiny.unigram_tokenizer())
    rows = plain_rows(tokenizer)
    scored = rows["labels"] != -100
    expected = bare(**rows).logits.log_softmax(-1)[scored]
    assert_close(model(**rows, force_p_gen=1).logits[scored][:, : len(tokenizer)], expected, **CLOSE)
    del rows["labels"]
    options = {"max_new_tokens": 6, "num_beams": 2}
    assert torch.equal(model.generate(**rows, **options, force_p_gen=1), bare.generate(**rows, **options))


def check_cached_batched_and_reloaded_agree(model, tokenizer, folder):
    rows, options = tiny.batch(tokenizer), {"min_new_tokens": 5, "max_new_tokens": 5, "num_beams": 2}
    options |= {"suppress_tokens": [0], "return_dict_in_generate": True, "output_scores": True}
    expected = model.generate(**rows, **options)
    model.save_pretrained(folder)
    assert load_file(folder / "model.safetensors").keys() <= model.state_dict().keys()  # As Trainer resumes.
    for output, kept in [
        (model.generate(**rows, **options, use_cache=False), slice(None)),
        (model.generate(**tiny.batch(tokenizer, tiny.SOURCES[1:2]), **options), slice(1, 2)),
        (AutoModelForSeq2SeqLM.from_pretrained(folder).generate(**rows, **options), slice(None)),
    ]:
        assert torch.equal(output.sequences, expected.sequences[kept])
        assert_close(output.sequences_scores, expected.sequences_scores[kept], **CLOSE)


def check_it_learns_to_copy(model, tokenizer):
    """Unshared, only the pointer can write a slot, and only training tells it which of the two."""

    def examples(first, second):
        return [f"name {first} and {second}", f"the {first} name {second}"], [first, second]

    model.config.share_unk = False
    rows, optimizer = tiny.batch(tokenizer, *examples("李", "京")), torch.optim.Adam(model.train().parameters(), 0.003)
    start = model.generation_config.decoder_start_token_id
    rows["decoder_input_ids"] = torch.full((2, 1), tokenizer.bos_token_id if start is None else start)
    rows["labels"] = rows["labels"][:, -2:-1]
    for _ in range(400):
        optimizer.zero_grad()
        if (loss := model(**rows).loss) < 0.3:  # Each row then has over half.
            break
        loss.backward()
        optimizer.step()
    sources, targets = examples("Ж", "☃")
    write = pipeline("pointer-generator", model=model.eval(), tokenizer=tokenizer)
    results = write(sources, max_new_tokens=1, trace=True)
    assert [result["generated_text"] for result in results] == targets
    assert [alignment.output for alignment in pgn_hf.align(model, tokenizer, sources, targets)] == targets


@pytest.mark.filterwarnings("ignore:2 of 2 outputs were cut")
@pytest.mark.parametrize("model_type", MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES)
def test_each_type_is_refused_with_its_reason_or_works(model_type, tmp_path):
    if model_type in REFUSED:
        AutoConfig.for_model(model_type).save_pretrained(tmp_path)
        with pytest.raises(ValueError, match=f"can't take a copy head: .*({REFUSED[model_type]})"):
            pgn_hf.add_copy_head(tmp_path)
        return
    model, tokenizer = tiny.wrapped(model_type)
    check_an_open_gate_gives_the_backbone(model_type)
    check_cached_batched_and_reloaded_agree(model, tokenizer, tmp_path)
    check_it_learns_to_copy(model, tokenizer)


@pytest.mark.parametrize("model_type", ["switch_transformers", "nllb-moe"])
def test_a_routers_loss_gets_through(model_type):
    bare = tiny.backbone(model_type, router_aux_loss_coef=0.5, router_z_loss_coef=0.25)
    model, tokenizer = pgn_hf.add_copy_head(copy.deepcopy(bare), tiny.unigram_tokenizer())
    rows = plain_rows(tokenizer) | {"output_router_logits": True}
    ours, stock = model(**rows, force_p_gen=1).loss, bare(**rows).loss
    assert_close(ours, stock)
    assert stock > bare(**plain_rows(tokenizer)).loss + 0.1
    routers = [[each for name, each in part.named_parameters() if "router" in name] for part in (model, bare)]
    assert_close(*(torch.autograd.grad(loss, part) for loss, part in zip((ours, stock), routers, strict=True)), **CLOSE)
    assert_close(model(**rows, force_p_gen=1, num_items_in_batch=2 * (rows["labels"] != -100).sum()).loss, ours / 2)
    assert model(**tiny.batch(tokenizer, targets=tiny.TARGETS), output_router_logits=True).loss.isfinite()


def test_leds_global_attention_gets_through():
    bare = tiny.backbone("led")
    model, tokenizer = pgn_hf.add_copy_head(copy.deepcopy(bare), tiny.unigram_tokenizer())
    rows = plain_rows(tokenizer)
    local = bare(**rows).loss
    rows["global_attention_mask"] = (torch.arange(rows["input_ids"].shape[1]) == 0).long().expand(2, -1)
    assert_close(model(**rows, force_p_gen=1).loss, bare(**rows).loss)
    assert abs(bare(**rows).loss - local) > 1e-3
    options = rows | {"max_new_tokens": 3, "num_beams": 2, "output_scores": True, "return_dict_in_generate": True}
    assert_close(model.generate(**options, force_p_gen=1).sequences_scores, bare.generate(**options).sequences_scores)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("mvp", {"use_prompt": True, "prompt_length": 3, "prompt_mid_dim": 8}),
        ("longt5", {"encoder_attention_type": "transient-global", "global_block_size": 2}),
        ("bigbird_pegasus", {"attention_type": "block_sparse", "block_size": 2, "num_random_blocks": 1}),
        ("led", {"decoder_layerdrop": 0.5}),
    ],
)
def test_other_kinds_of_attention_train(model_type, settings):
    model, tokenizer = pgn_hf.add_copy_head(tiny.backbone(model_type, **settings), tiny.unigram_tokenizer())
    rows = tiny.batch(tokenizer, [source * 2 for source in tiny.SOURCES], tiny.TARGETS)
    for _ in range(4):
        (output := model.train()(**rows)).loss.backward()
        assert output.pointer.shape == (*rows["labels"].shape, rows["input_ids"].shape[1])
    assert model.copy_head.mix.grad.any()


@pytest.mark.parametrize("model_type", ["longt5", "t5gemma2"])
def test_the_general_way_takes_a_static_cache_and_checkpointing(model_type):
    model, tokenizer = tiny.wrapped(model_type)
    rows, options = tiny.batch(tokenizer, targets=tiny.TARGETS), {"max_new_tokens": 6, "output_logits": True}
    static, growing = (
        model.generate(**rows, **options, return_dict_in_generate=True, cache_implementation=kind).logits
        for kind in ("static", None)
    )
    assert_close(static, growing, **CLOSE)
    weights = [weight for name, weight in model.train().named_parameters() if "decoder" in name or "head" in name]
    expected = torch.autograd.grad(model(**rows).loss, weights, materialize_grads=True)
    model.activation_checkpointing_enable()
    assert_close(torch.autograd.grad(model(**rows).loss, weights, materialize_grads=True), expected)


def test_the_general_way_refuses_what_hides_the_attention():
    model, tokenizer = tiny.wrapped("t5gemma2")
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS)
    model.activation_checkpointing_enable(activation_checkpointing_kwargs={"use_reentrant": True})
    with pytest.raises(ValueError, match="use_reentrant"):
        model.train()(**rows)
    model.backbone.set_attn_implementation("sdpa")
    for is_training in False, True:
        with pytest.raises(ValueError, match=r"switched to 'sdpa'.*'eager'"):
            model.train(is_training)(**rows)


@pytest.fixture
def own_model(request):
    """A BART under another name, whose cross-attention comes as logarithms."""

    class OwnConfig(transformers.BartConfig):
        model_type = request.node.name

    class OwnModel(transformers.BartForConditionalGeneration):
        config_class = OwnConfig

        def forward(self, *args, **kwargs):
            output = super().forward(*args, **kwargs)
            output.cross_attentions = tuple(weights.log() for weights in output.cross_attentions)
            return output

    AutoConfig.register(OwnConfig.model_type, OwnConfig)
    AutoModelForSeq2SeqLM.register(OwnConfig, OwnModel)
    yield tiny.backbone(OwnConfig.model_type)
    backbones.REGISTERED.clear()


def read_logarithms(output):
    return output.decoder_hidden_states[-1], [weights.exp() for weights in output.cross_attentions]


def test_a_type_of_ones_own_equals_the_fast_way_and_its_checkpoint_asks_for_it(own_model, tmp_path):
    name = own_model.config.model_type
    pgn_hf.register_backbone(name, pgn_hf.Architecture(read=read_logarithms))
    bart, tokenizer = tiny.wrapped("bart")
    model = pgn_hf.add_copy_head(own_model, tokenizer, max_oovs=8)[0]
    model.load_state_dict(bart.state_dict())
    model.save_pretrained(tmp_path)
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS)
    assert_close(AutoModelForSeq2SeqLM.from_pretrained(tmp_path)(**rows).logits, bart(**rows).logits, **CLOSE)
    backbones.REGISTERED.clear()
    with pytest.raises(ValueError, match=rf"register_backbone\('{name}'.*before loading"):
        AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    path = tmp_path / "config.json"
    path.write_text(path.read_text().replace(name, "unheard-of"))
    with pytest.raises(ValueError, match=r"'unheard-of' model.*import the code"):
        AutoModelForSeq2SeqLM.from_pretrained(tmp_path)


def test_a_wrong_reading_fails_at_once(own_model):
    tokenizer, name = tiny.unigram_tokenizer(), own_model.config.model_type
    with pytest.raises(ValueError, match=r"no probabilities.*register_backbone"):
        pgn_hf.add_copy_head(own_model, tokenizer)
    sizes = pgn_hf.Architecture.Sizes(layers=3, heads=4, state_width=16, encoder_width=16, vocab=len(tokenizer))
    pgn_hf.register_backbone(name, pgn_hf.Architecture(lambda config: sizes, read_logarithms))
    with pytest.raises(ValueError, match=r"layer 0 have the shape \(1, 2, 3, 5\), not \(1, 4, 3, 5\)"):
        pgn_hf.add_copy_head(own_model, tokenizer)
    with pytest.raises(ValueError, match="reads 't5' models already"):
        pgn_hf.register_backbone("t5", pgn_hf.Architecture())
    with pytest.raises(TypeError, match="got a str and a type"):
        pgn_hf.register_backbone(name, pgn_hf.Architecture)


def test_pickled_weights_load_but_nothing_else_in_a_pickle_does(tmp_path):
    bare, path = tiny.backbone("marian"), tmp_path / "pytorch_model.bin"
    bare.config.save_pretrained(tmp_path)
    tiny.unigram_tokenizer().save_pretrained(tmp_path)
    torch.save(bare.state_dict(), path)
    model = pgn_hf.add_copy_head(tmp_path)[0]
    assert_close(model.backbone.state_dict(), bare.state_dict())
    model.save_pretrained(tmp_path / "ours")
    assert [file.name for file in (tmp_path / "ours").glob("*model.[!p]*")] == ["model.safetensors"]
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(OSError, match=r"pytorch_model\.bin is cut short"):
        pgn_hf.add_copy_head(tmp_path)
    torch.save(bare.state_dict() | {"saved": date(2020, 1, 1)}, path)
    with pytest.raises(OSError, match=r"pytorch_model\.bin .* other than weights"):
        pgn_hf.add_copy_head(tmp_path)


def test_decoding_does_not_change_how_a_mixture_of_experts_trains():
    model, tokenizer = tiny.wrapped("nllb-moe")
    rows = tiny.batch(tokenizer, tiny.SOURCES, tiny.SOURCES)

    def loss():
        torch.manual_seed(0)
        return model.train()(**rows).loss

    before = loss()
    model.eval().generate(**tiny.batch(tokenizer, tiny.SOURCES[:1]), max_new_tokens=2)
    assert_close(loss(), before)


def test_the_docs_say_how_each_type_is_read():
    page = (Path(__file__).parents[2] / "docs/models.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (?:directly|from its outputs).*", page, re.MULTILINE)
    fast, direct, general = (set(re.findall(r"`(.*?)`", row)) for row in rows)
    tapped = {name for name, each in backbones.ARCHITECTURES.items() if isinstance(each, TappedArchitecture)}
    assert (fast, direct) == (FAMILIES.keys(), tapped - FAMILIES.keys())
    assert general <= MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES.keys() - tapped - REFUSED.keys()
