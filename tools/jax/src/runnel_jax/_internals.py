"""Every use of JAX's private names."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax


def _find(path: str) -> Any:
    """The object at `module:name` under `jax._src`."""
    module, name = path.split(":")
    try:
        return getattr(importlib.import_module(f"jax._src.{module}"), name)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"runnel_jax cannot work with JAX {jax.__version__}, which has no "
            f"jax._src.{module}.{name}; install a version of JAX that it was tested with"
        ) from error


def register_platform(
    name: str, library: Path, settings: Callable[[], Mapping[str, str | int]]
) -> None:
    _find("xla_bridge:_nonexperimental_plugins").add(name)
    _find("interpreters.mlir:_platforms_with_donation").append(name)
    # The CPU's priority is zero, so it stays the default.
    register = _find("xla_bridge:register_plugin")
    register(name, priority=-1, library_path=str(library), options=settings)


def borrow_cpu_lowerings(platform: str, preferred: Sequence[str]) -> None:
    """Gives `platform` the CPU's lowering of each primitive that has no general one, whenever it
    is registered, and of the `preferred` primitives, which are named as `module:name`."""
    general = _find("interpreters.mlir:_lowerings")
    specific = _find("interpreters.mlir:_platform_specific_lowerings")
    cpu = specific["cpu"]

    class Rules(dict[Any, Any]):
        def __contains__(self, primitive: object) -> bool:
            return super().__contains__(primitive) or primitive in cpu and primitive not in general

        def __missing__(self, primitive: Any) -> Any:
            return cpu[primitive]

    specific[platform] = Rules({it: cpu[it] for it in map(_find, preferred)} | specific[platform])


def emit_callbacks_with(platform: str, emit: Callable[..., Any]) -> None:
    """Has `emit` write the Python callbacks of `platform`, which JAX itself refuses to."""
    original = _find("callback:emit_python_callback")

    def emit_python_callback(context: Any, *args: Any, **kwargs: Any) -> Any:
        is_ours = tuple(context.module_context.platforms) == (platform,)
        return (emit if is_ours else original)(context, *args, **kwargs)

    for module in ("jax._src.callback", "jax.interpreters.mlir"):
        vars(importlib.import_module(module))["emit_python_callback"] = emit_python_callback


def custom_call(
    context: Any,
    target: str,
    operands: Sequence[Any],
    result_avals: Sequence[Any],
    token: Any | None,
    **attributes: Any,
) -> list[Any]:
    """The results of a new custom call. A token comes first, among operands and results alike."""
    to_type = _find("interpreters.mlir:aval_to_ir_type")
    types = [to_type(context.module_context, aval) for aval in result_avals]
    if token is not None:
        operands, types = [token, *operands], [token.type, *types]
    make = _find("interpreters.mlir:custom_call")
    return list(make(target, result_types=types, operands=operands, **attributes).results)


def keep_alive(context: Any, value: object) -> None:
    """Keeps `value` for as long as the program that is being lowered."""
    context.module_context.add_keepalive(value)
