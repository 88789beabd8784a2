"""ONNX Runtime's exceptions. Applications catch them by name, even those never raised here."""


class Fail(Exception):
    """A run failed."""


class InvalidArgument(Exception):
    """A name, a type or a shape does not fit the model."""


class InvalidGraph(Exception):
    """The file is ONNX, but is faulty or uses what armcore lacks."""


class InvalidProtobuf(Exception):
    """The file is not ONNX."""


class NoSuchFile(Exception):
    """The file cannot be opened."""


class NotImplemented(NotImplementedError):
    """An option would change the results, and is not supported."""


class EngineError(Exception): ...


class EPFail(Exception): ...


class ModelLoaded(Exception): ...


class NoModel(Exception): ...


class NotFound(Exception): ...


class RuntimeException(Exception): ...
