def canonical_model(reported: str) -> str:
    """Give a card one name, whether NVML or either generation of HAMi reported it.

    HAMi prefixes "NVIDIA-" always (old) or only when the name lacks it (new); NVML never does.
    """
    name = " ".join(reported.split()).removeprefix("NVIDIA-")
    return name if "NVIDIA" in name else f"NVIDIA {name}"
