"""The Ops with weights, bound to their constants as a network binds them."""

import numpy as np

from armcore.ops.activation import activation_epilogue
from armcore.ops.constants import Constant
from armcore.ops.conv.geometry import as_padding, as_pair
from armcore.ops.conv.ops import Convolve, ConvolveDepthwise
from armcore.ops.epilogue import Epilogue
from armcore.ops.matmul.fully_connected import FullyConnect
from armcore.ops.op import Fact, Openness
from armcore.ops.operator import Operator

OPS = {"conv": Convolve, "depthwise": ConvolveDepthwise, "fully_connected": FullyConnect}


def constant(array, quant=None):
    return Fact(array.shape, array.dtype, quant, Constant.of(array))


class Bound(Operator):
    """A `Layer`'s Op. `_run` takes the input, and the residual if `epilogue` asks for one."""

    def __init__(self, layer, slopes=None, table_dtype=None, **epilogue):
        fields = dict(layer.keywords)
        self.input_quant = fields.pop("input_quant", None)
        weight_quant = fields.pop("weight_quant", None)
        self.constants = constant(layer.weights, weight_quant), constant(layer.bias)
        self.slopes = [] if slopes is None else [constant(slopes)]
        self._default_dtype = layer.x.dtype
        clamp = activation_epilogue(fields.pop("activation", None))
        fields |= {name: as_pair(fields[name], name) for name in {"stride", "dilation"} & {*fields}}
        fields |= {name: as_padding(fields[name]) for name in {"padding"} & {*fields}}
        op = OPS[layer.kind](**fields, table_dtype=table_dtype)
        self._op = op.with_epilogue(Epilogue(clamp.low, clamp.high, **epilogue))

    def _facts(self, x, *residual):
        extras = [Fact(info.shape, info.dtype) for info in residual] + self.slopes
        return Fact(x.shape, x.dtype, self.input_quant), *self.constants, *extras

    def planner(self, *inputs, openness=Openness.NONE):
        facts = self._facts(*inputs)
        return self._op.prepare(self._op.infer(*facts)[0], facts, openness)

    def packings(self):
        """The arrays that have been packed from its weights."""
        weights = self.constants[0].constant
        packed = weights._packed.values()
        return [item for item in packed if isinstance(item, np.ndarray)]
