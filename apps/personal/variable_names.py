"""Which names a person may give a variable."""

import re

from django.core.exceptions import ValidationError

from apps.core.limits import MAX_NAME_LENGTH

_WELL_FORMED = re.compile(rf"[A-Za-z_][A-Za-z0-9_]{{0,{MAX_NAME_LENGTH - 1}}}")

# In a reserved family, but read only by the person's own programs.
_HARMLESS = {"GSHARE_URL", "GSHARE_TOKEN", "NVIDIA_API_KEY", "NVIDIA_TF32_OVERRIDE"}

_RESERVED = {
    "it controls the limits on your share of a GPU": [
        "CUDA_DISABLE_CONTROL",
        r"CUDA_DEVICE_(MEMORY|SM)_LIMIT\w*",
        "CUDA_DEVICE_MEMORY_SHARED_CACHE",
        "GPU_CORE_UTILIZATION_POLICY",
        "CUDA_OVERSUBSCRIBE",
        "CUDA_TASK_PRIORITY",
        "ACTIVE_OOM_KILLER",
        "CUDA_REDIRECT",
        "RECORD_KERNEL_INTERVAL",
    ],
    "it loads code ahead of what enforces GPU limits": ["LD_PRELOAD", "LD_AUDIT"],
    "it decides which devices a session sees": [r"NVIDIA_\w*", r"\w+_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"],
    "gShare sets it, or needs it to start a session": [
        "HOME|USER|LOGNAME|PATH|VIRTUAL_ENV|PYTHONHOME|PYTHONUSERBASE|SESSION_RUN_ID",
        "JUPYTER_(TOKEN|TOKEN_FILE|RUNTIME_DIR|CONFIG_PATH|PATH)",
        r"GSHARE_\w*",
    ],
}


def is_well_formed(name: str) -> bool:
    return bool(_WELL_FORMED.fullmatch(name))


def objection_to(name: str) -> str | None:
    """Why the name is refused. One that is ill-formed is not repeated, since it may be a pasted `NAME=secret`."""
    if not is_well_formed(name):
        return f"A name is up to {MAX_NAME_LENGTH} letters, digits and underscores, and does not start with a digit."
    if name in _HARMLESS:
        return None
    for reason, patterns in _RESERVED.items():
        if re.fullmatch("|".join(patterns), name, re.IGNORECASE):
            return f"{name} cannot be set: {reason}."
    return None


def validate_variable_name(name: str) -> None:
    if objection := objection_to(name):
        raise ValidationError(objection)
