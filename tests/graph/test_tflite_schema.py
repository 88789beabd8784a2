"""The reader's small copy of the schema, against the generated `tflite` package."""

import subprocess
import sys

import numpy as np
import pytest

import armcore as ac
from armcore.graph.tflite import schema
from armcore.graph.tflite.file import parse
from armcore.graph.tflite.tables import TableReader
from tests.graph.sketches import small_cnn
from tests.graph.tflite_writer import flatbuffers, tflite


def names(enum):
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


TABLES = schema.TABLES | {
    names(getattr(tflite, union))[number]: fields
    for union, members in schema.OPTIONS.items()
    for number, fields in members.items()
}


def test_enums():
    for ours, theirs in [
        (schema.OPERATORS, names(tflite.BuiltinOperator)),
        (schema.TENSOR_TYPES, names(tflite.TensorType)),
    ]:
        assert ours == {number: theirs[number] for number in ours}


def written(table, **fields):
    """A flatbuffer of one table. Each field's value is made from the builder."""
    builder = flatbuffers.Builder()
    values = {name: make(builder) for name, make in fields.items()}
    getattr(tflite, f"{table}Start")(builder)
    for name, value in values.items():
        getattr(tflite, f"{table}Add{name}")(builder, value)
    builder.Finish(getattr(tflite, f"{table}End")(builder))
    return bytes(builder.Output())


def read(table, data):
    reader = TableReader(data)
    return reader.read(reader.root, TABLES[table])


def sample(kind):
    """A value that another number type would read differently."""
    if kind in ("Bool", "Float32"):
        return True if kind == "Bool" else -1.5
    limits = np.iinfo(kind.lower())
    return limits.min + 2 if limits.min else limits.max - 2


@pytest.mark.parametrize("table", TABLES)
def test_fields(table):
    empty = written(table)
    for name, field in TABLES[table].items():
        if field.kind == "string":
            data = written(table, **{name: lambda builder: builder.CreateString("text")})
            assert read(table, data)[name] == "text"
        elif field.kind == "table":
            data = written(table, **{name: lambda builder: builder.CreateString("")})
            assert read(table, data)[name] and not read(table, empty)[name]
        elif field.kind.startswith("["):
            dtype = np.dtype(field.kind[1:-1].lower().replace("table", "uint32"))
            values = np.array([3, 1, 2], dtype)
            data = written(table, **{name: lambda builder, v=values: builder.CreateNumpyVector(v)})
            assert read(table, data)[name].size == 3
            if field.kind != "[table]":
                generated = getattr(getattr(tflite, table).GetRootAs(data), f"{name}AsNumpy")()
                assert read(table, data)[name].dtype == generated.dtype
        else:
            data = written(table, **{name: lambda builder, kind=field.kind: sample(kind)})
            assert read(table, data)[name] == sample(field.kind), name
            default = getattr(getattr(tflite, table).GetRootAs(empty), name)()
            assert read(table, empty)[name] == default, name


def test_weights_are_views_of_the_file():
    data = small_cnn().serialize()
    constants = [x.data for x in parse(data, ac.Limits()).main.tensors if x.data is not None]
    assert constants
    assert all(np.shares_memory(x, np.frombuffer(data, np.uint8)) for x in constants)


def test_a_load_does_not_import_the_generated_package(tmp_path):
    program = "import sys, armcore; armcore.load(sys.argv[1]); sys.exit('tflite' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, small_cnn().save(tmp_path)], check=True)
