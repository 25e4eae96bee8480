"""Backbones that are offloaded, spread over devices or quantized."""

import peft
import pytest
import tiny
import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from transformers import AutoModelForSeq2SeqLM, BitsAndBytesConfig, pipeline

import pgn_hf

pytestmark = pytest.mark.filterwarnings("ignore:Attempting to save a model with offloaded", "ignore:.* were cut")


@torch.no_grad()
def results(model, tokenizer):
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS).to(model.device)
    write = pipeline("pointer-generator", model=model, tokenizer=tokenizer)
    (written,) = write(tiny.SOURCES[:1], max_new_tokens=2, trace=True)
    pgn_hf.align(model, tokenizer, tiny.SOURCES[:1], tiny.TARGETS[:1])
    return [
        model(**rows).loss,
        model.generate(**rows, num_beams=2, max_new_tokens=2),
        [step["id"] for step in written["trace"]],
        model.config.alignment_heads,
    ]


@pytest.mark.parametrize(
    ("model_type", "is_wrapped_first", "device_map"),
    [
        ("bart", False, {"": "disk"}),
        ("led", True, {"backbone": "disk", "copy_head": "cpu"}),
        *((model_type, True, "auto") for model_type in ("t5", "marian", "mvp")),
    ],
)
def test_offloading_to_disk_changes_nothing(model_type, is_wrapped_first, device_map, tmp_path):
    if is_wrapped_first:
        model, tokenizer = tiny.wrapped(model_type)
        model.save_pretrained(tmp_path / "saved")
    else:
        tiny.backbone(model_type).save_pretrained(tmp_path / "saved")
        model, tokenizer = pgn_hf.add_copy_head(tmp_path / "saved", tiny.unigram_tokenizer())
    offloading = {"device_map": device_map, "max_memory": {"cpu": 40_000}, "offload_buffers": True}
    offloaded = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "saved", **offloading, offload_folder=tmp_path / "off")
    if not is_wrapped_first:
        offloaded = pgn_hf.add_copy_head(offloaded, tiny.unigram_tokenizer())[0]
    assert any(weight.is_meta for weight in offloaded.backbone.parameters())
    assert offloaded.copy_head.mix.is_meta == (device_map == "auto")
    assert all(offloaded.get_submodule(name) for name in offloaded.hf_device_map)
    assert_close(results(offloaded, tokenizer), results(model, tokenizer))
    offloaded.save_pretrained(tmp_path / "again")
    assert_close(AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "again").state_dict(), model.state_dict())


@pytest.mark.parametrize("model_type", ["t5", "bart"])
def test_each_part_may_be_on_another_device(model_type):
    """Fake tensors have no values, but have a device, and refuse to be mixed."""
    model, tokenizer = tiny.wrapped(model_type, coverage_weight=1.0)
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        parts = model.backbone.get_encoder(), model.get_decoder(), model.get_output_embeddings(), model.copy_head
        for number, part in enumerate(parts, 1):
            for module in part.modules():
                for held in module._parameters, module._buffers:
                    shapes = {name: weight.shape for name, weight in held.items() if weight is not None}
                    held.update({name: torch.empty(size, device=f"meta:{number}") for name, size in shapes.items()})
            if part is not model.copy_head:
                add_hook_to_module(part, AlignDevicesHook(f"meta:{number}"))
        output = model(**rows)
    assert output.loss.device == output.logits.device == rows["input_ids"].device


def test_peft_sees_that_the_backbone_is_in_4_bits():
    backbone = tiny.backbone()
    backbone.is_loaded_in_4bit = True
    model = pgn_hf.add_copy_head(backbone, tiny.unigram_tokenizer())[0]
    # It turns checkpointing on only for a quantized model.
    assert peft.prepare_model_for_kbit_training(model).is_activation_checkpointing


def test_qlora_trains_and_a_4_bit_checkpoint_reloads(tmp_path):
    pytest.importorskip("bitsandbytes")
    tiny.backbone("bart", d_model=64, encoder_ffn_dim=64, decoder_ffn_dim=64).save_pretrained(tmp_path / "stock")
    quantization = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    backbone = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "stock", quantization_config=quantization)
    model, tokenizer = pgn_hf.add_copy_head(backbone, tiny.unigram_tokenizer())
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS)
    model.save_pretrained(tmp_path / "ours")
    reloaded = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "ours")
    lora = peft.LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules="all-linear", modules_to_save=["copy_head"])
    adapted = peft.get_peft_model(peft.prepare_model_for_kbit_training(model), lora)
    assert type(model.get_decoder().layers[0].fc1).__name__ == "Linear4bit"
    (loss := adapted.train()(**rows).loss).backward()
    assert all(weight.grad is not None for weight in adapted.parameters() if weight.requires_grad)
    assert_close(reloaded.train()(**rows).loss, loss)
    assert len(results(reloaded.eval(), tokenizer)[2]) == 2
