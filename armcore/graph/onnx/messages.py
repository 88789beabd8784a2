"""The parts of ONNX's messages that armcore reads, described to the protobuf runtime.

Importing the onnx package for its own classes would take longer than loading most models. The pool
is private, so both can be used in one process. Fields that are not listed are kept, unparsed.
"""

from __future__ import annotations

from typing import Any

from armcore._extras import require

# Each field is "name number type". A type that ends in * repeats.
FIELDS = {
    "ModelProto": """ir_version 1 int64, producer_name 2 bytes, domain 4 bytes,
        model_version 5 int64, doc_string 6 bytes, graph 7 GraphProto,
        opset_import 8 OperatorSetIdProto*, metadata_props 14 Property*,
        functions 25 FunctionProto*""",
    "FunctionProto": """name 1 string, input 4 string*, output 5 string*, node 7 NodeProto*,
        opset_import 9 OperatorSetIdProto*, domain 10 string, attribute_proto 11 AttributeProto*,
        overload 13 string""",
    "Property": "key 1 bytes, value 2 bytes",
    "OperatorSetIdProto": "domain 1 string, version 2 int64",
    "GraphProto": """node 1 NodeProto*, name 2 bytes, initializer 5 TensorProto*,
        doc_string 10 bytes, input 11 ValueInfoProto*, output 12 ValueInfoProto*,
        sparse_initializer 15 SparseTensorProto*""",
    "NodeProto": """input 1 string*, output 2 string*, name 3 string, op_type 4 string,
        attribute 5 AttributeProto*, domain 7 string, overload 8 string""",
    "AttributeProto": """name 1 string, f 2 float, i 3 int64, s 4 bytes, t 5 TensorProto,
        g 6 GraphProto, floats 7 float*, ints 8 int64*, strings 9 bytes*,
        graphs 11 GraphProto*, type 20 int32, ref_attr_name 21 string""",
    "TensorProto": """dims 1 int64*, data_type 2 int32, float_data 4 float*, int32_data 5 int32*,
        int64_data 7 int64*, name 8 bytes, raw_data 9 bytes, double_data 10 double*,
        uint64_data 11 uint64*, external_data 13 StringStringEntryProto*, data_location 14 int32""",
    "StringStringEntryProto": "key 1 string, value 2 string",
    "SparseTensorProto": "values 1 TensorProto",
    "ValueInfoProto": "name 1 string, type 2 TypeProto",
    "TypeProto": """tensor_type 1 Tensor, sequence_type 4 bytes, map_type 5 bytes,
        opaque_type 7 bytes, sparse_tensor_type 8 bytes, optional_type 9 bytes""",
    "Tensor": "elem_type 1 int32, shape 2 TensorShapeProto",
    "TensorShapeProto": "dim 1 Dimension*",
    "Dimension": "dim_value 1 int64, dim_param 2 bytes, denotation 3 bytes",
}


def _protobuf(module: str) -> Any:
    return require(f"google.protobuf.{module}", "models")


def _classes() -> dict[str, Any]:
    """As proto3, the parser checks that strings are UTF-8. A oneof tells a 0 from no value."""
    descriptors = _protobuf("descriptor_pb2")
    file = descriptors.FileDescriptorProto(name="onnx", syntax="proto3")
    codes = descriptors.FieldDescriptorProto
    for message_name, fields in FIELDS.items():
        message = file.message_type.add(name=message_name)
        for name, number, declared in map(str.split, fields.split(",")):
            kind = declared.removesuffix("*")
            field = message.field.add(name=name, number=int(number), label=codes.LABEL_REPEATED)
            if kind == declared:
                field.label, field.oneof_index = codes.LABEL_OPTIONAL, len(message.oneof_decl)
                message.oneof_decl.add(name=f"has_{name}")
            if kind in FIELDS:
                field.type, field.type_name = codes.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(codes, f"TYPE_{kind.upper()}")
    pool = _protobuf("descriptor_pool").DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    make_class = _protobuf("message_factory").GetMessageClass
    return {name: make_class(pool.FindMessageTypeByName(name)) for name in FIELDS}


_CLASSES = _classes()  # All are held: protobuf 4 crashes once a nested one has been collected.
ModelProto = _CLASSES["ModelProto"]
DecodeError = _protobuf("message").DecodeError
