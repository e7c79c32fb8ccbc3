"""A stand-in for HAMi's library, with its one habit that matters here: starting CUDA clears the umask for good."""

import subprocess

from tests.support import needs

SOURCE = "#include <sys/stat.h>\nint cuInit(unsigned flags) { umask(0); return 0; }\n"
# Starts CUDA from the library that its argument names, saves a checkpoint, and prints the modes that it got.
TRAINING = """\
import ctypes, os, sys
ctypes.CDLL(sys.argv[1]).cuInit(0)
os.mkdir("checkpoints")
open("checkpoints/1.pt", "w").close()
print(*(oct(os.stat(path).st_mode & 0o777)[2:] for path in ("checkpoints", "checkpoints/1.pt")))
"""


def build(folder):
    library = folder / "libvgpu.so"
    command = [needs.program("cc"), "-shared", "-fPIC", "-s", "-Wl,-z,noseparate-code", "-o", library, "-xc", "-"]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return library
