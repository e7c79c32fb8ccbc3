"""gRPC over Unix sockets, with messages that are described in Python, so that nothing has to be generated."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

Message = Any  # Its class is made at run time.
Fields = Mapping[int, str]  # By number, as a .proto file has them: "repeated Device devices".

_SCALARS = {
    "string": FieldDescriptorProto.TYPE_STRING,
    "bool": FieldDescriptorProto.TYPE_BOOL,
    "int32": FieldDescriptorProto.TYPE_INT32,
    "int64": FieldDescriptorProto.TYPE_INT64,
}
_CHANNEL_OPTIONS = [
    ("grpc.default_authority", "localhost"),  # The default is made from the socket's path, which is no host name.
    ("grpc.use_local_subchannel_pool", 1),  # Or a call would sit out the back-off that an earlier one began.
]


class CallFailed(Exception):
    """No answer, or an error for one."""


class Package:
    """The messages of one proto3 package. A field that is left out here is skipped when it is read."""

    def __init__(self, name: str, **messages: Fields) -> None:
        self.name = name
        file = FileDescriptorProto(name=f"{name}.proto", package=name, syntax="proto3")
        for message_name, fields in messages.items():
            file.message_type.add(name=message_name, field=[_field(*entry) for entry in fields.items()])
        self._pool = descriptor_pool.DescriptorPool()
        self._pool.Add(file)

    def method(self, service: str, name: str, request: str, response: str) -> "Method":
        return Method(f"{self.name}.{service}", name, self._class_of(request), self._class_of(response))

    def _class_of(self, message_name: str) -> type[Message]:
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(f"{self.name}.{message_name}"))


@dataclass(frozen=True)
class Method:
    service: str
    name: str
    request: type[Message]
    response: type[Message]

    @property
    def path(self) -> str:
        return f"/{self.service}/{self.name}"

    def call(self, socket: Path, *, timeout_seconds: float, **fields: object) -> Message:
        """Connects afresh each time, since a server that restarts makes a new socket."""
        with grpc.insecure_channel(address_of(socket), _CHANNEL_OPTIONS) as channel:
            stub = channel.unary_unary(self.path, self.request.SerializeToString, self.response.FromString)
            try:
                return stub(self.request(**fields), timeout=timeout_seconds)
            except grpc.RpcError as error:
                raise CallFailed(_explain(error, socket, timeout_seconds)) from error

    def answered_by(self, answer: Callable[[Message, grpc.ServicerContext], Message]) -> grpc.GenericRpcHandler:
        handler = grpc.unary_unary_rpc_method_handler(answer, self.request.FromString, self.response.SerializeToString)
        return grpc.method_handlers_generic_handler(self.service, {self.name: handler})

    def streamed_by(
        self, stream: Callable[[Message, grpc.ServicerContext], Iterator[Message]]
    ) -> grpc.GenericRpcHandler:
        handler = grpc.unary_stream_rpc_method_handler(stream, self.request.FromString, self.response.SerializeToString)
        return grpc.method_handlers_generic_handler(self.service, {self.name: handler})


def address_of(socket: Path) -> str:
    return f"unix:{socket.absolute()}"


def _field(number: int, declaration: str) -> FieldDescriptorProto:
    *repeated, kind, name = declaration.split()
    label = FieldDescriptorProto.LABEL_REPEATED if repeated else FieldDescriptorProto.LABEL_OPTIONAL
    if kind in _SCALARS:
        return FieldDescriptorProto(name=name, number=number, label=label, type=_SCALARS[kind])
    return FieldDescriptorProto(name=name, number=number, label=label, type_name=kind)


def _explain(error: grpc.RpcError, socket: Path, timeout_seconds: float) -> str:
    if not socket.exists():
        return f"{socket} does not exist"
    if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
        return f"{socket} gave no answer within {timeout_seconds:g} s"
    return f"{socket} gave {error.code().name}: {error.details()}"
