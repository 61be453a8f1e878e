"""weft.explain. python/plugin/explain.h is the other side."""

import inspect
import json
import linecache
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from weft import _backend, _host
from weft._report import Report

_LEAST_CALLS, _ENOUGH_SECONDS = 3, 0.3
_MAX_LINE = 200


class _Call:
    """A function and its arguments, lowered for the platform of one device."""

    def __init__(
        self, jitted: Any, args: tuple[Any, ...], kwargs: dict[str, Any], device: Any
    ) -> None:
        def place(leaf: Any) -> Any:
            if isinstance(leaf, jax.Array):
                is_there = all(each.platform == device.platform for each in leaf.devices())
                return leaf if is_there else jax.device_put(leaf, device)
            return jax.device_put(leaf, device) if isinstance(leaf, np.ndarray) else leaf

        numbers, names = _backend.static_arguments(jitted, len(args))
        args = tuple(x if i in numbers else jax.tree.map(place, x) for i, x in enumerate(args))
        kwargs = {k: x if k in names else jax.tree.map(place, x) for k, x in kwargs.items()}
        self._device = device
        self._arguments = (
            tuple(x for i, x in enumerate(args) if i not in numbers),
            {k: x for k, x in kwargs.items() if k not in names},
        )
        start = time.perf_counter()
        with jax.default_device(device), _backend.whole_tracebacks():
            self._lowered = jitted.trace(*args, **kwargs).lower()
        self.trace_ms = 1e3 * (time.perf_counter() - start)

    def compile(self, **options: str) -> None:
        self._compiled = self._lowered.compile(compiler_options=options or None)

    def run(self) -> tuple[Any, float]:
        """The results, and the milliseconds. It donates copies."""

        def spare(info: Any, leaf: Any) -> Any:
            return leaf.copy() if info.donated and isinstance(leaf, jax.Array) else leaf

        with jax.default_device(self._device):
            args, kwargs = jax.tree.map(spare, self._lowered.args_info, self._arguments)
            jax.block_until_ready((args, kwargs))
            start = time.perf_counter()
            results = jax.block_until_ready(self._compiled(*args, **kwargs))
        return results, 1e3 * (time.perf_counter() - start)


def _as_numpy(leaf: jax.Array) -> np.ndarray[Any, Any]:
    is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf) if is_key else leaf)


def _difference(ours: np.ndarray[Any, Any], theirs: np.ndarray[Any, Any], tolerance: float) -> str:
    """Empty if they agree: integers exactly, and floats to a share of their norm."""
    if not jax.dtypes.issubdtype(ours.dtype, np.inexact):
        return (
            "" if np.array_equal(ours, theirs) else f"in {np.sum(ours != theirs)} of its elements"
        )
    wide = np.complex128 if ours.dtype.kind == "c" else np.float64
    ours, theirs = ours.astype(wide), theirs.astype(wide)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return "in its NaNs or infinities"
    distance, norm = np.linalg.norm(ours[finite] - theirs[finite]), np.linalg.norm(theirs[finite])
    if distance <= tolerance * norm:
        return ""
    return f"by {distance / norm:.2g} of its norm" if norm else f"by {distance:.2g} from zero"


def _compare(ours: Any, theirs: Any, inputs: Any) -> str:
    """Empty if all results agree."""
    dtypes = [x.dtype for x in jax.tree.leaves((ours, inputs)) if hasattr(x, "dtype")]
    is_narrow = any(
        jax.dtypes.issubdtype(each, np.floating) and each.itemsize < 4 for each in dtypes
    )
    for (path, mine), other in zip(jax.tree.leaves_with_path(ours), jax.tree.leaves(theirs)):
        if how := _difference(_as_numpy(mine), _as_numpy(other), 0.05 if is_narrow else 1e-3):
            return f"result{jax.tree_util.keystr(path)} {how}"
    return ""


def _on_jax(
    jitted: Any, args: tuple[Any, ...], kwargs: dict[str, Any], ours: Any
) -> dict[str, Any]:
    try:
        call = _Call(jitted, args, kwargs, jax.devices("cpu")[0])
        call.compile()
        theirs, _ = call.run()
    except (RuntimeError, ValueError) as error:
        # The function may name weft's devices or options.
        return {"ms": None, "agrees": None, "note": str(error).partition("\n")[0][:_MAX_LINE]}
    times: list[float] = []
    end = time.perf_counter() + _ENOUGH_SECONDS
    while len(times) < _LEAST_CALLS or time.perf_counter() < end:
        times.append(call.run()[1])
    note = _compare(ours, theirs, (args, kwargs))
    return {"ms": statistics.median(times), "agrees": not note, "note": note}


def _signatures(jitted: Any) -> list[dict[str, str]]:
    """For each trace so far, the type or the static value of every argument, by name."""

    def describe(leaf: Any) -> str:
        if isinstance(leaf, jax.core.ShapedArray):
            return ("weak " if leaf.weak_type else "") + leaf.str_short(short_dtypes=True)
        return repr(leaf)[:_MAX_LINE]

    found = []
    for args, kwargs in _backend.traced_arguments(jitted):
        named = inspect.signature(jitted).bind(*args, **kwargs).arguments
        signature = {
            name + jax.tree_util.keystr(path): describe(leaf)
            for name, tree in named.items()
            for path, leaf in jax.tree.leaves_with_path(tree)
        }
        if signature not in found:
            found.append(signature)
    return found


def _retrace_reason(signatures: list[dict[str, str]]) -> str:
    """Names the argument that has changed most."""
    names = dict.fromkeys(name for signature in signatures for name in signature)
    forms = [(name, sorted({each.get(name, "absent") for each in signatures})) for name in names]
    name, seen = max(forms, key=lambda each: len(each[1]))
    return f"{name} has been {', '.join(seen[:3])}{' and more' if len(seen) > 3 else ''}"


def explain(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], calls: int
) -> Report:
    if not callable(function):
        raise TypeError(
            f"weft.explain takes a function and then its arguments, not {type(function).__name__}"
        )
    if calls < 0:
        raise ValueError(f"calls must not be negative, and is {calls}")
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((args, kwargs))):
        raise TypeError("weft.explain runs its function, so it cannot be called within a trace")
    jitted = function if isinstance(function, jax.stages.Wrapped) else jax.jit(function)
    device = jax.devices(_backend.PLATFORM)[0]

    signatures = _signatures(jitted)
    call = _Call(jitted, args, kwargs, device)
    code = getattr(inspect.unwrap(function), "__code__", None)
    request = {
        "name": getattr(function, "__name__", "The function"),
        "file": code.co_filename if code else "",
        "line": code.co_firstlineno if code else 0,
        "calls": calls,
        "traces": len(signatures),
        "retrace_reason": _retrace_reason(signatures) if len(signatures) > 1 else "",
        "trace_ms": call.trace_ms,
    }
    call.compile(explain=json.dumps(request))
    results, _ = call.run()

    # A notebook's cells are in no file, but Python remembers them.
    texts = [
        linecache.getline(finding.file, finding.line).strip()[:_MAX_LINE]
        for finding in Report(_host.report({})).findings
    ]
    return Report(_host.report({"jax": _on_jax(jitted, args, kwargs, results), "texts": texts}))
