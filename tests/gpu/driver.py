import subprocess
from pathlib import Path

from tests.support import needs

STAND_IN = Path(__file__).with_name("stand_in")
CARD, CARD_MIB = "GPU-aa11", 40960
ON_CARD = Path(__file__).with_name("card.py").read_text()  # Defines `OnCard` in a run's Python.


def build_stand_ins(folder, *macros):
    """Return the folder, with libnvidia-ml.so.1 and libcuda.so.1 in it."""
    for source, library in (("nvml.c", "libnvidia-ml.so.1"), ("cuda.c", "libcuda.so.1")):
        options = ["-shared", "-fPIC", "-pthread", *(f"-D{name}" for name in macros)]
        subprocess.run([needs.program("cc"), STAND_IN / source, *options, "-o", folder / library], check=True)
    return folder


def show_to_runs(folder, monkeypatch):
    """For libraries that are built already. A sandbox sees the folder that CUDA_HOME names."""
    monkeypatch.setenv("CUDA_HOME", str(folder))
    _use(folder, monkeypatch)


def install_stand_in(folder, monkeypatch):
    _use(build_stand_ins(folder), monkeypatch)


def _use(folder, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
