"""Kernels whose every output depends on one element of each input."""

from lanes cimport *

include "planes.pxi"
include "lane_math.pxi"
include "unary.pxi"
include "binary.pxi"


def unary(UnaryArgs args):
    return walking(unary_plane, &args, sizeof(args))


def lookup(LookupArgs args):
    return walking(lookup_plane, &args, sizeof(args))


def quantize(ConversionArgs args):
    return walking(quantize_plane, &args, sizeof(args))


def dequantize(ConversionArgs args):
    return walking(dequantize_plane, &args, sizeof(args))


def binary(BinaryArgs args):
    return walking(binary_plane, &args, sizeof(args))


def quantized_binary(QuantizedBinaryArgs args):
    return walking(quantized_binary_plane, &args, sizeof(args))
