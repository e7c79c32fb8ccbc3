"""Enough of a kubelet for the faults that a real one cannot be made to have quickly."""

import threading
from contextlib import suppress

import grpc

from tests.workers.device_plugin.hardware import SocketServer, field
from workers.device_plugin.kubelet_api import ALLOCATE, GET_OPTIONS, LIST_AND_WATCH, PREFER, REGISTER


class Kubelet(SocketServer):
    def __init__(self, folder):
        super().__init__(folder / "device-plugins/kubelet.sock", "v1beta1.Registration", "Register")
        self.folder = folder
        self.registrations = []
        self.lists = {}  # By resource, each list of devices that it was sent.
        self._channels = {}
        self._lock = threading.Lock()

    def start(self):
        for socket in self.socket.parent.glob("*.sock"):
            socket.unlink()
        super().start()

    def stop(self):
        super().stop()
        self.hang_up()

    def hang_up(self):
        with self._lock:
            while self._channels:
                self._channels.popitem()[1].close()

    def answer(self, content, _context):
        request = REGISTER.request.FromString(content)
        assert request.version == "v1beta1"
        socket, resource = self.socket.with_name(request.endpoint), request.resource_name
        assert GET_OPTIONS.call(socket, timeout_seconds=60) == request.options
        with self._lock:
            self.registrations.append(request)  # Before any list, so that whoever sees one can ask for devices.
            if earlier := self._channels.get(resource):
                earlier.close()
            channel = grpc.insecure_channel(f"unix:{socket}", [("grpc.use_local_subchannel_pool", 1)])
            self._channels[resource] = channel
            stream = channel.unary_stream(LIST_AND_WATCH.path, None, LIST_AND_WATCH.response.FromString)(b"")
        threading.Thread(target=self._watch, args=[resource, channel, stream], daemon=True).start()
        return b""

    def devices(self, resource):
        return self.lists[resource][-1] if self.lists.get(resource) else None

    def health(self, resource):
        return {device.ID: device.health for device in self.devices(resource) or ()}

    def allocate(self, resource, *containers):
        return self._ask(ALLOCATE, resource, [{"devices_ids": addresses} for addresses in containers])

    def preferred(self, resource, count, *, including=()):
        available = list(self.health(resource))
        request = {"available_deviceIDs": available, "must_include_deviceIDs": including, "allocation_size": count}
        return self._ask(PREFER, resource, [request])[0].deviceIDs

    def _ask(self, method, resource, requests):
        endpoint = next(each.endpoint for each in self.registrations if each.resource_name == resource)
        socket = self.socket.with_name(endpoint)
        return method.call(socket, timeout_seconds=60, container_requests=requests).container_responses

    def _watch(self, resource, channel, stream):
        with suppress(grpc.RpcError):
            for message in stream:
                with self._lock:
                    if self._channels.get(resource) is channel:  # An ended watch must not have the last word.
                        self.lists.setdefault(resource, []).append(list(message.devices))


class PodResources(SocketServer):
    def __init__(self, folder):
        super().__init__(folder / "pod-resources/kubelet.sock", "v1.PodResourcesLister", "List")
        self.holdings = []  # Namespace, pod, resource and address.

    def answer(self, _request, _context):
        def pod(namespace, name, resource, address):
            container = field(1, "main") + field(2, field(1, resource) + field(2, address))
            return field(1, field(1, name) + field(2, namespace) + field(3, container))

        return b"".join(pod(*holding) for holding in self.holdings)
