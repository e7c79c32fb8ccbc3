"""The series that a tenant has of its own, which recording rules make from the exporters' series."""

DEFAULT_GPU_SET = ("tenant:gpu_.*",)
