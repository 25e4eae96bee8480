"""Gives a graph 8-bit weights, with ONNX Runtime's quantizers."""

import sys
from pathlib import Path

from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxscript import ir, optimizer

# Weights and inputs get a scale for each block. One scale for a whole input, as `quantize_dynamic` gives,
# loses much to T5's outliers, and makes an output depend on the rest of its batch.
_BLOCK = 32


def quantize(path: Path) -> None:
    model = ir.load(path)
    # An output layer that is tied to the embedding needs a matrix of its own.
    optimizer.fold_constants(
        model, should_fold=lambda node: node.op_type == "Transpose" or None, output_size_limit=sys.maxsize
    )
    optimizer.remove_unused_nodes(model)
    proto = ir.to_proto(ir.external_data.load_to_model(model))
    # The head's vectors and T5's position biases are too small to gain by it.
    large = {weight.name for weight in proto.graph.initializer if len(weight.dims) == 2 and min(weight.dims) >= _BLOCK}
    others = [node.name for node in proto.graph.node if large.isdisjoint(node.input)]
    matmuls = MatMulNBitsQuantizer(
        proto, bits=8, block_size=_BLOCK, is_symmetric=True, accuracy_level=4, nodes_to_exclude=others
    )
    matmuls.process()
    weights = path.with_name(f"{path.name}.data")
    is_large = weights.exists()
    weights.unlink(missing_ok=True)
    quantize_dynamic(matmuls.model.model, path, ["Gather"], nodes_to_exclude=others, use_external_data_format=is_large)
