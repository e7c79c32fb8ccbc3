"""Tells a run's share of its card to the frameworks that no variable can tell, as each is imported.

Every Python of the run loads this, whatever its version. It must never be why a program fails.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False  # Importing typing would slow every start.
if TYPE_CHECKING:
    from typing import Any


def tell_pytorch(cuda: Any, fraction: float) -> None:
    """Only recent versions take this in PYTORCH_CUDA_ALLOC_CONF, and older ones refuse to start with it there."""

    def limit() -> None:
        for device in range(cuda.device_count()):
            quietly(cuda.set_per_process_memory_fraction, fraction, device)

    cuda._lazy_call(limit)  # Once CUDA is first used: starting it now would take memory, and break forking.


def tell_tensorflow(context: Any, fraction: float) -> None:
    compute = context.Context._compute_gpu_options

    def limited(self: Any) -> Any:
        options = compute(self)
        if not options.experimental.virtual_devices:  # Those have limits of their own.
            options.per_process_gpu_memory_fraction = fraction
        return options

    context.Context._compute_gpu_options = limited


def tell_vllm(arg_utils: Any, fraction: float) -> None:
    finish = arg_utils.EngineArgs.__post_init__

    def limited(self: Any) -> None:
        self.gpu_memory_utilization = min(getattr(self, "gpu_memory_utilization", None) or 1, fraction)
        finish(self)

    arg_utils.EngineArgs.__post_init__ = limited


TELLERS = {
    "torch.cuda": tell_pytorch,
    "tensorflow.python.eager.context": tell_tensorflow,
    "vllm.engine.arg_utils": tell_vllm,
}


def quietly(function: Any, *arguments: Any) -> None:
    try:
        function(*arguments)
    except Exception as error:
        sys.stderr.write(f"gShare could not tell a framework its share of the card: {error!r}\n")


class Finder:
    def __init__(self, fraction: float) -> None:
        self._fraction = fraction

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in TELLERS else None
        if spec is None or getattr(spec.loader, "name", None) != name:  # An archive's loader serves other modules too.
            return None
        execute = spec.loader.exec_module

        def execute_and_tell(module: Any) -> None:
            execute(module)
            quietly(TELLERS[name], module, self._fraction)

        spec.loader.exec_module = execute_and_tell
        return spec


def install() -> None:
    if fraction := os.environ.get("GSHARE_GPU_MEMORY_FRACTION"):
        sys.meta_path.insert(0, Finder(float(fraction)))


def run_the_hidden_one() -> None:
    """The system or the person may have a module of this name too."""
    here = __file__.rpartition(os.sep)[0]
    spec = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != here])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    quietly(install)
    run_the_hidden_one()
