"""The disks under the data folder."""

from apps.core import data_folder
from apps.runtimes.protocol import Check, Verdict

REACH_DISK = "Check the disk that GSHARE_DATA_DIR is on."


def room() -> list[Check]:
    if full := data_folder.full_room():
        return [Check("Disk", Verdict.FAILED, data_folder.advice(full))]
    if not (rooms := data_folder.rooms()):
        return []
    if tight := next((each for each in rooms if not each.is_ample), None):
        return [Check("Disk", Verdict.WARNING, f"The disk of {tight.path} is nearly full: it has {tight}.")]
    return [Check("Disk", Verdict.OK, f"The data folder has {min(rooms, key=lambda each: each.free_bytes)}.")]
