"""Telling frameworks a run's share of its card, so that they do not take more before they have any work to do."""

import os
from pathlib import Path

from apps.runtimes.breaches import MIB
from apps.runtimes.protocol import WorkloadSpec

HOOK_FOLDER = Path(__file__).with_name("hook")
CONTEXT_MIB = 768  # A process holds about this much besides what its framework allocates.


def with_share(spec: WorkloadSpec) -> dict[str, str]:
    """The person's variables, and those that they have not set themselves."""
    own = dict(spec.environment)
    if not (spec.gpu and spec.gpu.memory_mib and spec.gpu.card_memory_mib):
        return own
    usable_mib = max(spec.gpu.memory_mib - CONTEXT_MIB, spec.gpu.memory_mib // 2)
    fraction = f"{usable_mib / spec.gpu.card_memory_mib:.4f}"
    told = {
        "GSHARE_GPU_MEMORY_MIB": str(spec.gpu.memory_mib),
        "GSHARE_GPU_MEMORY_FRACTION": fraction,
        "CUPY_GPU_MEMORY_LIMIT": str(usable_mib * MIB),
        # Taking only what is needed leaves room for a second notebook.
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    if "XLA_CLIENT_MEM_FRACTION" not in own:  # Its newer name. JAX refuses to have both.
        told["XLA_PYTHON_CLIENT_MEM_FRACTION"] = fraction
    return told | own | {"PYTHONPATH": os.pathsep.join(filter(None, [str(HOOK_FOLDER), own.get("PYTHONPATH")]))}
