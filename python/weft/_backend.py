"""Makes weft one of JAX's platforms. Every use of JAX's private names is in this file."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax

PLATFORM = "weft"
# The releases whose private names are known. Both ends are tested.
OLDEST_JAX = (0, 10, 2)
NEWEST_JAX = (0, 12)
LINEAR_ALGEBRA = [
    "cholesky",
    "eig",
    "eigh",
    "geqp3",
    "geqrf",
    "hessenberg",
    "householder_product",
    "lu",
    "ormqr",
    "schur",
    "svd",
    "triangular_solve",
    "tridiagonal",
    "tridiagonal_solve",
]


def initialize() -> None:
    """JAX calls this before it starts its back ends."""
    from jax._src import xla_bridge

    # Unless it is asked for, it is not the default, and its failure is not the script's.
    xla_bridge.register_backend_factory(PLATFORM, _make_client, priority=-100, fail_quietly=True)
    platforms = (jax.config.jax_platforms or "").split(",")
    if PLATFORM in platforms and "cpu" not in platforms:
        # Callbacks get their arguments there.
        jax.config.update("jax_platforms", ",".join([*platforms, "cpu"]))


def static_arguments(jitted: Any, count: int) -> tuple[set[int], set[str]]:
    """Their positions among `count`, and their names."""
    info = jitted._jit_info
    return {i + count if i < 0 else i for i in info.static_argnums}, set(info.static_argnames)


def traced_arguments(jitted: Any) -> list[tuple[tuple[Any, ...], dict[str, Any]]]:
    """The arguments of each trace that JAX keeps: types, or the values of static ones."""
    from jax._src.interpreters import partial_eval

    keys = partial_eval.trace_to_jaxpr.cache_keys()
    return [key[2][0].unflatten() for key in keys if key[0]() is jitted._fun]


def whole_tracebacks() -> AbstractContextManager[None]:
    """By default, a location may end before it has left a library's frames."""
    from jax._src import config

    return config.traceback_in_locations_limit(-1)


def _check_version() -> None:
    version = jax.__version_info__
    if version < OLDEST_JAX or version[:2] > NEWEST_JAX:
        oldest, newest = (".".join(map(str, each)) for each in (OLDEST_JAX, NEWEST_JAX))
        raise RuntimeError(
            f"weft works with JAX {oldest} to {newest}, and this is JAX {jax.__version__}. "
            f"To get one that suits: pip install --upgrade 'jax>={oldest},<={newest}.999'"
        )


def _make_client() -> Any:
    _check_version()
    from jax._src import xla_bridge
    from jax._src.lib import xla_client
    from jax._src.lib.mlir.dialects import hlo

    from weft import _host

    if not xla_client.pjrt_plugin_loaded(PLATFORM):
        _host.connect(_to_text, [int(part) for part in hlo.get_current_version().split(".")])
        xla_client.load_pjrt_plugin_dynamically(PLATFORM, str(_host.LIBRARY))
        _add_lowerings()
    return xla_bridge.make_pjrt_c_api_client(PLATFORM)


def _to_text(bytecode: bytes) -> str:
    from jax._src.interpreters import mlir
    from jax._src.lib import _jax

    with mlir.make_ir_context() as context:
        module = _jax.mlir.deserialize_portable_artifact(bytecode, context=context)
        return str(module.operation.get_asm(enable_debug_info=True, assume_verified=True))


def _add_lowerings() -> None:
    from jax._src import callback, checkify, debugging
    from jax._src.interpreters import mlir
    from jax._src.lax import linalg

    mlir._platforms_with_donation.append(PLATFORM)
    for primitive, rule in (
        (debugging.debug_callback_p, debugging.debug_callback_lowering),
        (debugging.debug_print_p, debugging.debug_print_lowering_rule),
        (checkify.check_p, checkify.check_lowering_rule),
    ):
        mlir.register_lowering(primitive, rule, platform=PLATFORM)

    # The CPU's rules call LAPACK by the names that weft has too.
    rules = mlir._platform_specific_lowerings
    for primitive in (getattr(linalg, f"{name}_p") for name in LINEAR_ALGEBRA):
        rules[PLATFORM][primitive] = rules["cpu"][primitive]

    for_other_platforms = callback.emit_python_callback

    def emit(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        is_ours = tuple(ctx.module_context.platforms) == (PLATFORM,)
        return (_emit_callback if is_ours else for_other_platforms)(ctx, *args, **kwargs)

    callback.emit_python_callback = emit


def _emit_callback(
    ctx: Any,
    callback: Callable[..., Sequence[Any]],
    token: Any,
    operands: Sequence[Any],
    operand_avals: Sequence[Any],
    result_avals: Sequence[Any],
    *,
    has_side_effect: bool,
    **_: Any,
) -> tuple[Sequence[Any], Any, Any]:
    """weft keeps effects in their order, so the token passes by."""
    from jax._src import core
    from jax._src.interpreters import mlir
    from jax._src.lib.mlir import ir
    from jax._src.lib.mlir.dialects import hlo

    from weft import _host

    inputs, outputs = (
        [(aval.shape, aval.dtype) for aval in map(core.physical_aval, avals)]
        for avals in (operand_avals, result_avals)
    )
    ticket = _host.add_callback(callback, inputs, outputs)
    ctx.module_context.add_keepalive(ticket)
    types = [ir.RankedTensorType.get(shape, mlir.dtype_to_ir_type(kind)) for shape, kind in outputs]
    call = hlo.CustomCallOp(types, list(operands), "weft.python", has_side_effect=has_side_effect)
    number = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), ticket.number)
    call.attributes["mhlo.backend_config"] = ir.DictAttr.get({"number": number})
    return call.results, token, ticket
