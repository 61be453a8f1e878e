"""What the plug-in asks of Python. python/plugin/host.h is the other side."""

import atexit
import ctypes
import itertools
import json
import math
import signal
import traceback
import weakref
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

LIBRARY = Path(__file__).parent / "native" / "libweft_jax.so"

ArrayType = tuple[tuple[int, ...], np.dtype[Any]]

_FAILED, _DONE, _INTERRUPTED = range(3)
_ToText = CFUNCTYPE(c_int, c_void_p, c_size_t, c_void_p)
_Call = CFUNCTYPE(c_int, c_int64, POINTER(c_void_p), c_void_p)
_SigintRaises = CFUNCTYPE(c_bool)


class _Host(ctypes.Structure):
    _fields_ = (
        ("to_text", _ToText),
        ("call", _Call),
        ("sigint_raises", _SigintRaises),
        ("stablehlo_version", c_int64 * 3),
    )


_library = ctypes.CDLL(str(LIBRARY))
_library.weft_reply.argtypes = (c_void_p, c_char_p, c_size_t)
_library.weft_reply.restype = c_bool
_library.weft_holds_callback.argtypes = (c_int64,)
_library.weft_holds_callback.restype = c_bool
_library.weft_report.argtypes = (c_char_p,)
_library.weft_report.restype = c_char_p
_host = _Host()


@dataclass
class Ticket:
    """A callback stays for as long as its ticket, or a program that calls it, is alive."""

    number: int


@dataclass
class _Callback:
    function: Callable[..., Sequence[Any]]
    inputs: Sequence[ArrayType]
    outputs: Sequence[ArrayType]
    ticket: weakref.ref[Ticket]


_callbacks: dict[int, _Callback] = {}
_numbers = itertools.count()


def add_callback(
    function: Callable[..., Sequence[Any]],
    inputs: Sequence[ArrayType],
    outputs: Sequence[ArrayType],
) -> Ticket:
    ticket = Ticket(next(_numbers))
    _callbacks[ticket.number] = _Callback(function, inputs, outputs, weakref.ref(ticket))
    return ticket


def _drop_unused_callbacks() -> None:
    for number, callback in _callbacks.copy().items():
        if callback.ticket() is None and not _library.weft_holds_callback(number):
            _callbacks.pop(number, None)


def _view(address: int | None, array_type: ArrayType) -> np.ndarray[Any, Any]:
    shape, dtype = array_type
    memory = (ctypes.c_byte * (math.prod(shape) * dtype.itemsize)).from_address(address or 0)
    if len(memory) == 0:
        return np.empty(shape, dtype)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


def _run_callback(number: int, buffers: Any) -> str:
    callback = _callbacks[number]
    # The function may keep its arguments, and their memory is soon another tensor's.
    arguments = [_view(buffers[i], each).copy() for i, each in enumerate(callback.inputs)]
    results = callback.function(*arguments)
    if len(results) != len(callback.outputs):
        raise RuntimeError(
            f"the callback returned {len(results)} values, and declared {len(callback.outputs)}"
        )
    for i, (result, declared) in enumerate(zip(map(np.asarray, results), callback.outputs)):
        given = (result.shape, jax.dtypes.canonicalize_dtype(result.dtype))
        if given != declared:
            raise RuntimeError(
                f"result {i} of the callback is {given[1]}{list(given[0])}, "
                f"and was declared as {declared[1]}{list(declared[0])}"
            )
        _view(buffers[len(arguments) + i], declared)[...] = result
    return ""


def _answer(reply: int, work: Callable[[], str]) -> int:
    """No exception can pass through the plug-in, so it gets the text of one."""
    try:
        outcome, text = _DONE, work()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BaseException:  # noqa: BLE001
        outcome, text = _FAILED, traceback.format_exc()
    encoded = text.encode(errors="backslashreplace")
    return outcome if _library.weft_reply(reply, encoded, len(encoded)) else _FAILED


def connect(to_text: Callable[[bytes], str], stablehlo_version: Sequence[int]) -> None:
    def translate(bytecode: int, size: int) -> str:
        _drop_unused_callbacks()
        return to_text(bytes((ctypes.c_char * size).from_address(bytecode)))

    _host.to_text = _ToText(lambda code, size, reply: _answer(reply, lambda: translate(code, size)))
    _host.call = _Call(lambda i, buffers, reply: _answer(reply, lambda: _run_callback(i, buffers)))
    _host.sigint_raises = _SigintRaises(
        lambda: signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    _host.stablehlo_version[:] = stablehlo_version
    _library.weft_connect(ctypes.byref(_host))
    atexit.register(_library.weft_disconnect)


def report(additions: dict[str, Any]) -> dict[str, str]:
    """The forms of the last explanation on this thread, with what only Python knows."""
    forms = _library.weft_report(json.dumps(additions).encode())
    if forms is None:
        raise RuntimeError("weft could not write its report")
    return dict(json.loads(forms))
