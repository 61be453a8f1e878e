"""weft as a back end of JAX: run a script with JAX_PLATFORMS=weft, and ask weft.explain."""

from collections.abc import Callable
from typing import Any

from weft._report import Finding, Report

__all__ = ["Finding", "Report", "explain"]


def explain(function: Callable[..., Any], /, *args: Any, calls: int = 0, **kwargs: Any) -> Report:
    """Times `function(*args, **kwargs)`, and says which of its lines take that time, and why.

    `function` comes from `jax.jit`, or is given to it. It runs many times, on weft and on JAX's own
    back end, and its arguments stay as they are, donated ones too. `calls` is how many calls will
    share its compilation, if you know.
    """
    # The `weft` command imports this package too, and has no need of JAX.
    from weft import _explain

    return _explain.explain(function, args, kwargs, calls)
