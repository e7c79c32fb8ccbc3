"""A made-up node: its cgroup tree and its processes, in the kernel's formats."""

import shutil
from uuid import NAMESPACE_OID, uuid5

from workers.agent.control_plane import SessionPod

MIB = 2**20
LAYOUTS = {
    "cgroupfs guaranteed": "kubepods/pod{uid}",
    "cgroupfs burstable": "kubepods/burstable/pod{uid}",
    "systemd guaranteed": "kubepods.slice/kubepods-pod{escaped}.slice",
    "systemd besteffort": "kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{escaped}.slice",
    "kind": "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-burstable.slice/"
    "kubelet-kubepods-burstable-pod{escaped}.slice",
}


def session_pod(number, *card_uuids):
    return SessionPod(f"run_{number:026}", str(uuid5(NAMESPACE_OID, str(number))), card_uuids)


class MadeUpNode:
    def __init__(self, folder, *, version=2, layout="cgroupfs burstable"):
        self.cgroup_root, self.proc = folder / "cgroup", folder / "proc"
        self.version, self.layout = version, LAYOUTS[layout]
        self.cgroup_root.mkdir()
        if version == 2:
            (self.cgroup_root / "cgroup.controllers").write_text("cpuset cpu io memory pids\n")
        else:
            (self.cgroup_root / "cpu,cpuacct").mkdir()
            for controller in ("cpu", "cpuacct"):
                (self.cgroup_root / controller).symlink_to("cpu,cpuacct")

    def folder_of(self, pod):
        return self.layout.format(uid=pod.pod_uid, escaped=pod.pod_uid.replace("-", "_"))

    def path(self, pod, name):
        """`name` may begin with a container's folder."""
        controller = name.rpartition("/")[2].partition(".")[0] if self.version == 1 else ""
        return self.cgroup_root / controller / self.folder_of(pod) / name

    def set(self, pod, *, cpu=0, quota=None, periods=0, throttled=0, used=0, cached=0, limit=None, read=0, written=0):
        """Time is in seconds and a quota in cores. Throttling is the container's, and I/O is on each of two disks."""
        quota = quota and round(quota * 100_000)
        pod_stat, container_stat = (f"nr_periods {periods}\nnr_throttled {count}\n" for count in (0, throttled))
        if self.version == 2:
            files = {
                "cpu.stat": f"usage_usec {round(cpu * 1e6)}\nuser_usec 1\nsystem_usec 1\n{pod_stat}throttled_usec 5\n",
                "container/cpu.stat": f"usage_usec 1\n{container_stat}",
                "cpu.max": f"{quota or 'max'} 100000\n",
                "memory.current": f"{used}\n",
                "memory.stat": f"anon 7\nactive_file 9\ninactive_file {cached}\nunevictable 0\n",
                "memory.max": f"{limit or 'max'}\n",
                "io.stat": "".join(f"8:{n} rbytes={read} wbytes={written} rios=1 wios=1 dbytes=9\n" for n in (0, 16)),
            }
        else:
            rows = [("Read", read), ("Write", written), ("Sync", read + written), ("Total", read + written)]
            files = {
                "cpuacct.usage": f"{round(cpu * 1e9)}\n",
                "cpu.stat": f"{pod_stat}throttled_time 5\n",
                "container/cpu.stat": container_stat,
                "cpu.cfs_quota_us": f"{quota or -1}\n",
                "cpu.cfs_period_us": "100000\n",
                "memory.usage_in_bytes": f"{used}\n",
                "memory.stat": f"cache 7\ninactive_file 0\ntotal_inactive_file {cached}\ntotal_active_file 9\n",
                "memory.limit_in_bytes": f"{limit or 9223372036854771712}\n",
                "blkio.throttle.io_service_bytes_recursive": "".join(
                    f"8:{n} {kind} {count}\n" for n in (0, 16) for kind, count in rows
                )
                + f"Total {2 * (read + written)}\n",
            }
        for name, text in files.items():
            _write(self.path(pod, name), text)

    def remove(self, pod):
        for name in ("cpu.stat", "memory.stat", "blkio.stat"):
            shutil.rmtree(self.path(pod, name).parent, ignore_errors=True)

    def start_process(self, pid, pod=None):
        """As a container with a cgroup namespace of its own sees it."""
        folder = f"../../../{self.folder_of(pod)}/container" if pod else "../../../system.slice/ssh.service"
        _write(self.proc / f"{pid}/cgroup", f"0::/{folder}\n" if self.version == 2 else f"4:memory:/{folder}\n")


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    (draft := path.with_name("draft")).write_text(text)
    draft.replace(path)
