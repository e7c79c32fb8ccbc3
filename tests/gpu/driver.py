import subprocess
from pathlib import Path

from tests.support import needs

STAND_IN = Path(__file__).with_name("stand_in")
CARD, CARD_MIB = "GPU-aa11", 40960


def install_stand_in(folder, monkeypatch):
    library = folder / "libnvidia-ml.so.1"
    subprocess.run(
        [needs.program("cc"), STAND_IN / "nvml.c", "-shared", "-fPIC", "-pthread", "-o", library], check=True
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
