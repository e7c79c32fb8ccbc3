"""A made-up sysfs tree, and a stand-in for AMD's exporter. Its bytes are put together without the plugin's code."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

FIRST, SECOND, THIRD = "0000:41:00.0", "0000:c1:00.0", "0000:e1:00.0"
NIC = "amd.com/nic"
SELECTOR = {"vendors": ["1dd8"], "devices": ["1002"], "drivers": ["ionic"], "isRdma": True}
ENTRY = {"resourceName": "nic", "resourcePrefix": "amd.com", "enableExporterHealthCheck": True, "selectors": SELECTOR}


class Sysfs:
    def __init__(self, folder):
        self.root, self.dev = folder / "sys", folder / "dev"
        for path in ("bus/pci/devices", "class/misc/rdma_cm"):
            (self.root / path).mkdir(parents=True)
        self._add_device_file("infiniband/rdma_cm")

    def plug(self, address, *, rdma=None, driver="ionic", **facts):
        """`rdma` is the number of its RDMA device files. As in a real tree, the bus has only a link to it."""
        folder = self.root / "devices/pci0000:00" / address
        folder.mkdir(parents=True)
        facts = {"class": "0x020000", "vendor": "0x1dd8", "device": "0x1002", "numa_node": "-1"} | facts
        for name, value in facts.items():
            (folder / name).write_text(f"{value}\n")
        (folder / "iommu_group").symlink_to("../../../kernel/iommu_groups/17")
        if driver:
            (folder / "driver").symlink_to(f"../../../bus/pci/drivers/{driver}")
        if rdma is not None:
            for kind, name in [("verbs", "uverbs"), ("mad", "umad"), ("mad", "issm")]:
                (entry := folder / f"infiniband_{kind}/{name}{rdma}").mkdir(parents=True)
                (entry / "ibdev").write_text(f"ionic_{rdma}\n")
                self._add_device_file(f"infiniband/{entry.name}")
        (self.root / "bus/pci/devices" / address).symlink_to(folder)

    def unplug(self, address):
        link = self.root / "bus/pci/devices" / address
        folder = link.readlink()
        link.unlink()
        shutil.rmtree(folder)

    def _add_device_file(self, name):
        """A container runtime follows the link, and finds a real character device."""
        (file := self.dev / name).parent.mkdir(parents=True, exist_ok=True)
        if not file.is_symlink():
            file.symlink_to("/dev/null")


def field(number, content):
    """A length-delimited protobuf field."""
    content = content.encode() if isinstance(content, str) else content
    length = [len(content)] if len(content) < 128 else [len(content) & 0x7F | 0x80, len(content) >> 7]
    return bytes([number << 3 | 2, *length]) + content


class SocketServer:
    """Answers in bytes, and can stop and start again."""

    def __init__(self, socket, service, method):
        self.socket = socket
        self._route = service, {method: grpc.unary_unary_rpc_method_handler(self.answer)}
        self._server = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.socket.parent.mkdir(parents=True, exist_ok=True)
        self._server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler(*self._route)])
        self._server.add_insecure_port(f"unix:{self.socket}")
        self._server.start()

    def stop(self):
        self._server.stop(grace=None).wait()


class AmdExporter(SocketServer):
    def __init__(self, socket):
        super().__init__(socket, "nicmetricssvc.MetricsService", "List")
        self.health = {}  # By PCI address.
        self.fault = None
        self.calls = 0

    def answer(self, request, context):
        self.calls += 1
        assert request == b""
        match self.fault:
            case "error":
                context.abort(grpc.StatusCode.INTERNAL, "nicctl failed")
            case "nonsense":
                return b"\x0a\x7f"
            case "hang":
                hung_up = threading.Event()
                if context.add_callback(hung_up.set):
                    hung_up.wait()
        states = list(self.health.items())
        return b"".join(
            field(1, field(1, address) + field(2, health) + field(3, "a-uuid")) for address, health in states
        )
