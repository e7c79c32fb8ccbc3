"""The stand-ins for TensorFlow and vLLM have only the names that their sources have."""

import os
import subprocess
import sys

from apps.runtimes.local.limits import frameworks
from apps.runtimes.protocol import GpuGrant

QUARTER = GpuGrant(("GPU-aa11",), 10240, 25, 40960)
MODULES = {
    "vllm/engine/arg_utils.py": """
from dataclasses import dataclass
@dataclass
class EngineArgs:
    gpu_memory_utilization: float | None = None
    def __post_init__(self): pass
@dataclass
class AsyncEngineArgs(EngineArgs): pass
""",
    "tensorflow/python/eager/context.py": """
from types import SimpleNamespace
class Context:
    def _compute_gpu_options(self): return SimpleNamespace(experimental=SimpleNamespace(virtual_devices=[]))
""",
    "torch/cuda.py": "",  # A version that has changed beyond recognition.
    "sitecustomize.py": "print('their own')",
}
PROGRAM = """
import torch.cuda
from tensorflow.python.eager.context import Context
from vllm.engine.arg_utils import AsyncEngineArgs
print(Context()._compute_gpu_options().per_process_gpu_memory_fraction)
print(*(AsyncEngineArgs(asked).gpu_memory_utilization for asked in (None, 0.9, 0.1)))
"""


def test_variables_tell_the_share_less_what_cuda_takes_and_yield_to_the_persons(make_spec):
    told = frameworks.with_share(make_spec(gpu=QUARTER, environment={"TF_FORCE_GPU_ALLOW_GROWTH": "false"}))
    assert told == {
        "GSHARE_GPU_MEMORY_MIB": "10240",
        "GSHARE_GPU_MEMORY_FRACTION": "0.2313",
        "CUPY_GPU_MEMORY_LIMIT": str(9472 * 2**20),
        "TF_FORCE_GPU_ALLOW_GROWTH": "false",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.2313",
        "PYTHONPATH": str(frameworks.HOOK_FOLDER),
    }
    newer = make_spec(gpu=QUARTER, environment={"XLA_CLIENT_MEM_FRACTION": "0.1"})
    assert "XLA_PYTHON_CLIENT_MEM_FRACTION" not in frameworks.with_share(newer)
    assert frameworks.with_share(make_spec(gpu=GpuGrant(("GPU-aa11",), None, 100, 40960))) == {}


def test_frameworks_without_a_variable_are_told_as_they_are_imported(make_spec, tmp_path):
    for name, text in MODULES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    variables = frameworks.with_share(make_spec(gpu=QUARTER, environment={"PYTHONPATH": str(tmp_path)}))

    done = subprocess.run([sys.executable, "-c", PROGRAM], env=os.environ | variables, capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, "their own\n0.2313\n0.2313 0.2313 0.1\n"), done.stderr
    assert "gShare could not tell a framework its share" in done.stderr
