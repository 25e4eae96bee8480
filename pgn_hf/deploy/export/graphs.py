"""Traces the encoder and the decoder's step to ONNX files."""

import copy
from pathlib import Path
from typing import Any

import torch
from onnxscript import INT64, ir, opset18
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...modeling.generation_settings import GenerationSettings
from .steps import DecoderStep, Encoder, Tensors

op: Any = opset18  # Its annotations leave out the lists that it takes as constants.
OPSET = op.version
GRAPHS = ("encoder.onnx", "decoder.onnx")
# The sizes of the traced example. An axis is dynamic where it has another size in a second example.
_SIZES = {"batch": (2, 3), "source": (5, 7), "written": (2, 4)}
_END = 2**63 - 1


@torch.no_grad()
def write_graphs(model: PreTrainedModel, settings: GenerationSettings, folder: Path) -> None:
    model = _with_onnx_lstms(model)
    encoder, step = Encoder(model), DecoderStep(model, settings)
    examples = [_examples(encoder, step, *sizes) for sizes in zip(*_SIZES.values(), strict=True)]
    for name, module, example, other in zip(GRAPHS, (encoder, step), *examples, strict=True):
        try:
            program = _trace(module, example, other)
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).strip().partition("\n")[0]
            raise ValueError(f"torch can't trace {name}: {reason} Deploy this model with pgn-hf serve.") from error
        program.save(folder / name)


def _examples(encoder: Encoder, step: DecoderStep, batch: int, source: int, written: int) -> tuple[Tensors, Tensors]:
    ids = torch.full((batch, source), encoder.model.config.unk_token_id)
    sources = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    inputs = {"token": ids[:, 0]} | encoder(sources)
    for _ in range(written):
        inputs |= {name.removeprefix("next."): each for name, each in step(inputs).items() if name.startswith("next.")}
    return sources, {name: each.clone(memory_format=torch.contiguous_format) for name, each in inputs.items()}


def _trace(module: nn.Module, example: Tensors, other: Tensors) -> Any:
    outputs = _shapes(module(example), module(other))
    axes = {
        name: {axis: size for axis, size in enumerate(shape) if isinstance(size, str)}
        for name, shape in _shapes(example, other).items()
    }
    aten = torch.ops.aten
    program: Any = torch.onnx.export(
        module,
        (),
        kwargs={"tensors": example},
        input_names=list(example),
        output_names=list(outputs),
        dynamic_shapes={"tensors": axes},
        opset_version=OPSET,
        custom_translation_table={
            aten.sort.stable: _sort,
            aten.searchsorted.Tensor: _searchsorted,
            aten.slice_scatter.default: _slice_scatter,
        },
        verbose=False,
    )
    for output in program.model.graph.outputs:
        output.shape = ir.Shape(outputs[output.name])  # The tracer has such names as `batch*(batch//batch)`.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with the paths of the machine that exports.
    return program


def _shapes(example: Tensors, other: Tensors) -> dict[str, list[int | str]]:
    """A dynamic axis has its name for a size."""
    names = {sizes: name for name, sizes in _SIZES.items()} | {tuple(n + 1 for n in _SIZES["written"]): "written + 1"}
    return {
        name: [names.get(sizes, sizes[0]) for sizes in zip(each.shape, other[name].shape, strict=True)]
        for name, each in example.items()
    }


def _sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """ONNX's TopK keeps equal values in their order."""
    return op.TopK(values, op.Gather(op.Shape(values), [dim]), axis=dim, largest=descending)


def _searchsorted(ordered: Any, values: Any, right: bool = False) -> Any:
    """ONNX has no binary search, but a value's place is the number of those before it."""
    before = (op.LessOrEqual if right else op.Less)(op.Unsqueeze(ordered, [-2]), op.Unsqueeze(values, [-1]))
    return op.ReduceSum(op.Cast(before, to=INT64.dtype), [-1], keepdims=False)


def _slice_scatter(whole: Any, part: Any, dim: int = 0, start: Any = 0, end: Any = _END, step: int = 1) -> Any:
    """torch's own translation transposes the whole distribution twice, to scatter into it."""
    assert step == 1
    before = op.Slice(whole, [0], op.Reshape(start, [1]), [dim])
    return op.Concat(before, part, op.Slice(whole, op.Reshape(end, [1]), [_END], [dim]), axis=dim)


class _OnnxLstm(nn.Module):
    """One layer and direction, as ONNX's operator. torch's own trace fixes the length from a process's second on."""

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        # torch orders the gates input, forget, cell, output; ONNX input, output, forget, cell.
        of_input, of_state, *biases = (
            each.unflatten(0, (4, -1))[[0, 3, 1, 2]].flatten(0, 1) for each in lstm.parameters()
        )
        self.of_input, self.of_state, self.bias = (
            nn.Buffer(each[None]) for each in (of_input, of_state, torch.cat(biases))
        )
        self.width = lstm.hidden_size

    def forward(self, inputs: Tensor, state: tuple[Tensor, ...] = ()) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        steps, batch, _ = inputs.shape
        last = (1, batch, self.width)
        states, hidden, cell = torch.onnx.ops.symbolic_multi_out(
            "LSTM",
            [inputs, self.of_input, self.of_state, self.bias, None, *state],
            {"hidden_size": self.width},
            dtypes=[inputs.dtype] * 3,
            shapes=[(steps, *last), last, last],
            version=OPSET,
        )
        return states[:, 0], (hidden, cell)


def _with_onnx_lstms(model: PreTrainedModel) -> PreTrainedModel:
    """A copy that shares the model's weights."""
    kept: dict[int, Any] = {id(weight): weight for weight in model.parameters()}
    return copy.deepcopy(model, kept | {id(m): _OnnxLstm(m) for m in model.modules() if isinstance(m, nn.LSTM)})
