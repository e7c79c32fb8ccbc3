"""A stand-in for HAMi's library, with its one habit that matters here: starting CUDA clears the umask for good."""

import subprocess

from tests.support import needs

# It does so for the sake of its accounting file, which HAMi's monitor must write to as another user.
SOURCE = """\
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
int cuInit(unsigned flags) {
    const char *accounts = getenv("CUDA_DEVICE_MEMORY_SHARED_CACHE");
    umask(0);
    return accounts && open(accounts, O_RDWR | O_CREAT, 0666) < 0;
}
"""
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
