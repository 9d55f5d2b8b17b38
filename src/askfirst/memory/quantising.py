"""int8 matrix products for an ONNX graph, in which no text's vector depends on its batch.

ONNX Runtime's own dynamic quantisation takes one scale for a whole batch. Here each token has its own.
"""

import numpy
from onnx import ModelProto, NodeProto, helper, numpy_helper

from askfirst.memory.arrays import Floats

# A CPU without VNNI adds pairs of products in 16 bits, which weights of more than seven bits can overflow.
_LARGEST_WEIGHT, _LARGEST_INPUT = 63, 127
_RUNTIME = "com.microsoft"


def quantise(model: ModelProto) -> None:
    """Replace each product with a stored matrix."""
    graph, nodes, quantised = model.graph, list[NodeProto](), set[str]()
    matrices = {one.name: one for one in graph.initializer if len(one.dims) == 2}
    constants: dict[str, Floats] = {
        "int8/last_axis": numpy.array([-1]),
        "int8/step": numpy.array(1 / _LARGEST_INPUT, numpy.float32),
        "int8/zero": numpy.array(128, numpy.uint8),
        "int8/least": numpy.array(1e-12, numpy.float32),
    }
    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in matrices:
            nodes.append(node)
            continue
        (rows, name), [result] = node.input, node.output
        matrix = numpy_helper.to_array(matrices[name])
        steps = constants[f"{name}/steps"] = abs(matrix).max(0).clip(1e-12) / _LARGEST_WEIGHT
        constants[f"{name}/int8"] = (matrix / steps).round().astype(numpy.int8)
        nodes += [] if rows in quantised else _rounding(rows)
        quantised.add(rows)
        factors = [f"{rows}/int8", f"{name}/int8", "int8/step", f"{name}/steps", "int8/zero"]
        nodes.append(helper.make_node("MatMulIntegerToFloat", factors, [f"{result}/product"], domain=_RUNTIME))
        nodes.append(helper.make_node("Mul", [f"{result}/product", f"{rows}/scale"], [result]))
    needed = {name for node in nodes for name in node.input}
    kept = [one for one in graph.initializer if one.name in needed]
    del graph.node[:], graph.initializer[:]
    graph.node.extend(nodes)
    graph.initializer.extend([*kept, *(numpy_helper.from_array(value, name) for name, value in constants.items())])
    model.opset_import.append(helper.make_opsetid(_RUNTIME, 1))


def _rounding(rows: str) -> list[NodeProto]:
    return [
        helper.make_node("Abs", [rows], [f"{rows}/sizes"]),
        helper.make_node("ReduceMax", [f"{rows}/sizes", "int8/last_axis"], [f"{rows}/largest"]),
        helper.make_node("Max", [f"{rows}/largest", "int8/least"], [f"{rows}/scale"]),
        helper.make_node("Div", [rows, f"{rows}/scale"], [f"{rows}/scaled"]),
        helper.make_node("QuantizeLinear", [f"{rows}/scaled", "int8/step", "int8/zero"], [f"{rows}/int8"]),
    ]
