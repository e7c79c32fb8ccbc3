"""NVIDIA's error codes. The settings import this, so it imports nothing of Django's."""

HIGHEST_CODE = 9999  # Anything higher is DCGM's code for "no value".

FATAL_BY_DEFAULT = frozenset({46, 48, 54, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 150, 151, 155, 156, 158})

# Each of these may or may not need a reset. The kernel's log says which, but NVML and DCGM give only the code.
# 109 is often a program's doing, and most NVLink 5 errors are corrected. 147 and 148 always are, and 150 never is.
RECOVERY_NEEDED = 154  # Together with another of them, this settles it.
DOUBTFUL = frozenset({109, 144, 145, 146, 149, RECOVERY_NEEDED})

_OF_PROGRAMS = {
    8: "the GPU stopped processing its work",
    11: "a bad command stream",
    13: "an illegal instruction or an access out of range",
    31: "an access to an invalid address",
    32: "a bad command stream",
    43: "a program was stopped after an error",
    45: "a program was cleared away after an error or a kill",
    68: "an error in the video decoder",
    69: "an invalid graphics command",
}
CAUSED_BY_PROGRAMS = frozenset(_OF_PROGRAMS)

_MEANINGS = _OF_PROGRAMS | {
    48: "a double-bit memory error",
    62: "an internal controller halted",
    63: "a row of memory is being remapped",
    64: "a row of memory could not be remapped",
    74: "an NVLink error",
    79: "the card fell off the bus",
    94: "a contained memory error",
    95: "an uncontained memory error",
    109: "a context switch timed out",
    119: "the card's firmware did not answer",
    120: "an error in the card's firmware",
    140: "an unrecovered memory error",
    142: "an error in the video encoder",
    **dict.fromkeys([144, 145, 146, 149], "an NVLink error"),
    **dict.fromkeys([147, 148], "a harmless NVLink error"),
    150: "a fatal NVLink error",
    RECOVERY_NEEDED: "the driver asks for a recovery, such as a reset",
}


def describe(code: int) -> str:
    return f"Xid {code} ({_MEANINGS[code]})" if code in _MEANINGS else f"Xid {code}"
