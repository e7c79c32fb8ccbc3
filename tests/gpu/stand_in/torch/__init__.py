"""As much of PyTorch as the tests of cards use, on the stand-in for NVML. Every tensor is of ones or a sum of them."""

from . import cuda

uint8 = "uint8"


class Tensor:
    def __init__(self, side, value=1):
        self.side, self.value = side, value

    def __matmul__(self, other):
        cuda.use(load=70)
        return Tensor(self.side, self.side)

    def mean(self):
        return self

    def item(self):
        return float(self.value)


def ones(*shape, dtype=None, device):
    cuda.use(size=shape[0] if dtype else 4 * shape[0] * shape[1])
    return Tensor(shape[0])
