"""A number kept in GPU memory, through the driver alone. Tests send this file into runs, on the stand-in or a card."""

import ctypes

cuda = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    if code := getattr(cuda, name)(*arguments):
        raise RuntimeError(f"{name} gave {code}")


class OnCard:
    def __init__(self, value, mib=8, managed=False):
        context, self.pointer, size = ctypes.c_void_p(), ctypes.c_ulonglong(), ctypes.c_size_t(mib * 2**20)
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        call("cuCtxSetCurrent", context)
        call("cuMemAllocManaged" if managed else "cuMemAlloc_v2", ctypes.byref(self.pointer), size, 1)
        self.write(value)

    def write(self, value):
        call("cuMemcpyHtoD_v2", self.pointer, ctypes.byref(ctypes.c_longlong(value)), ctypes.c_size_t(8))

    def read(self):
        call("cuMemcpyDtoH_v2", ctypes.byref(value := ctypes.c_longlong()), self.pointer, ctypes.c_size_t(8))
        return value.value
