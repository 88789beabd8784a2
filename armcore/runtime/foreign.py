"""The address of a user's compiled function, once its signature is checked as far as it is told."""

from __future__ import annotations

import ctypes
import re
from typing import Any

from armcore._native.scheduler import capsule_contents

_PARAMETERS = 4
_POINTERS = (ctypes._Pointer, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_ssize_t)
# Cython names the capsules in a module's __pyx_capi__ so.
_C_SIGNATURE = re.compile(r"([\w *]+?) *\((.*)\)")


def address_and_name(function: Any) -> tuple[int, str]:
    name = getattr(function, "__name__", "kernel")
    if isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        address = _of_ctypes(function)
    elif contents := capsule_contents(function):
        address = _of_capsule(*contents)
    elif hasattr(function, "native_name") and hasattr(function, "address"):
        address = _of_cfunc(function)
    else:
        raise TypeError(
            "function must be a ctypes function, a Numba cfunc or a capsule, "
            f"got {type(function).__name__}"
        )
    if not address:
        raise ValueError("function is a null pointer")
    return address, name


def _check(signature: object, is_void: bool, are_pointers: list[bool]) -> None:
    if not is_void or are_pointers != [True] * _PARAMETERS:
        raise TypeError(
            f"function has the signature {signature}; expected one that takes four pointers "
            "(args, window, tensors, thread) and returns void"
        )


def _of_ctypes(function: Any) -> int | None:
    if function._flags_ & ctypes._FUNCFLAG_PYTHONAPI:  # type: ignore[attr-defined]
        raise TypeError("function is from PyDLL or PYFUNCTYPE, so it needs the GIL; use CDLL")
    # A library's functions take anything and return int, until someone says otherwise.
    is_prototype = hasattr(function, "_argtypes_")
    result = None if function.restype is ctypes.c_int and not is_prototype else function.restype
    kinds = (ctypes.c_void_p,) * _PARAMETERS if function.argtypes is None else function.argtypes
    names = [getattr(kind, "__name__", str(kind)) for kind in (result, *kinds)]
    are_pointers = [isinstance(kind, type) and issubclass(kind, _POINTERS) for kind in kinds]
    _check(f"{names[0]}({', '.join(names[1:])})", result is None, are_pointers)
    return ctypes.cast(function, ctypes.c_void_p).value


def _of_capsule(address: int, name: str) -> int:
    if signature := _C_SIGNATURE.fullmatch(name):
        _check(name, signature[1] == "void", ["*" in kind for kind in signature[2].split(",")])
    return address


def _of_cfunc(function: Any) -> int | None:
    if signature := getattr(function, "_sig", None):
        are_pointers = [str(kind).endswith(("*", "int64")) for kind in signature.args]
        _check(signature, str(signature.return_type) == "none", are_pointers)
    address: int | None = function.address
    return address
