from collections.abc import Callable

from drf_spectacular.utils import PolymorphicProxySerializer, extend_schema, extend_schema_view
from rest_framework import status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import DeleteMixin, EditViewSet, Fields, ManageViewSet, idempotent, once
from apps.clusters.api import serializers
from apps.clusters.services import deregistration, maintenance, passing_on, registration
from apps.fleet.models import Cluster, Node, NodePool
from apps.fleet.prometheus_credentials import Credentials
from apps.fleet.services import clusters, nodes, operators, probing
from apps.metrics import services as metrics
from apps.sessions.services import pools


def _full_or_summary(*, many: bool) -> PolymorphicProxySerializer:
    """For the schema, since only a super_admin sees a cluster in full."""
    both = [serializers.ClusterSerializer, serializers.ClusterSummarySerializer]
    return PolymorphicProxySerializer("VisibleCluster", both, resource_type_field_name=None, many=many)


@extend_schema_view(
    list=extend_schema(responses=_full_or_summary(many=True)),
    retrieve=extend_schema(responses=_full_or_summary(many=False)),
)
class ClusterViewSet(DeleteMixin[Cluster], EditViewSet[Cluster]):
    """Only a super_admin sees more than `id`, `name`, `kind`, `simulated` and `is_connected`.

    A PATCH with `kubeconfig` or `api_server` first checks that they lead to the same cluster.
    """

    queryset = Cluster.objects.with_counts()

    def get_serializer_class(self) -> type[serializers.ClusterSummarySerializer]:
        sees_all = getattr(self, "swagger_fake_view", False) or self.caller.is_super_admin
        return serializers.ClusterSerializer if sees_all else serializers.ClusterSummarySerializer

    def create(self, request: Request) -> Response:
        """Probe a cluster and register it."""
        self.require_super_admin()
        fields = self.parse(serializers.ClusterSerializer)
        access, credentials = _pop_access(fields), _pop_credentials(fields)
        candidate = metrics.examine(Cluster(**fields), access, credentials)
        return once(
            request, lambda: self.show(registration.register(candidate, actor=self.caller), status.HTTP_201_CREATED)
        )

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def probe(self, request: Request, pk: str) -> Response:
        """Run the checks again."""
        cluster = self.get_object_to_change()
        metrics.probe(cluster.pk)
        return self.show(cluster)

    @extend_schema(request=None, responses={201: serializers.OperatorTokenSerializer})
    @action(detail=True, methods=["post"], url_path="operator-token")
    @idempotent
    def operator_token(self, request: Request, pk: str) -> Response:
        """Make the token for this cluster's operator. The one before stops working."""
        token = operators.issue_token(self.get_object_to_change(), actor=self.caller)
        return Response({"token": token}, status=status.HTTP_201_CREATED)

    @extend_schema(request=None, responses={201: serializers.OperatorTokenSerializer})
    @action(detail=True, methods=["post"], url_path="agent-token")
    @idempotent
    def agent_token(self, request: Request, pk: str) -> Response:
        """Make the token for this cluster's node agents and device plugins. The one before stops working."""
        token = operators.issue_agent_token(self.get_object_to_change(), actor=self.caller)
        return Response({"token": token}, status=status.HTTP_201_CREATED)

    @extend_schema(request=None, responses={201: serializers.OperatorTokenSerializer})
    @action(detail=True, methods=["post"], url_path="gateway-token")
    @idempotent
    def gateway_token(self, request: Request, pk: str) -> Response:
        """Make the token for this cluster's gateway. From then on only that gateway serves its sessions."""
        token = operators.issue_gateway_token(self.get_object_to_change(), actor=self.caller)
        return Response({"token": token}, status=status.HTTP_201_CREATED)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="remove-gateway")
    def remove_gateway(self, request: Request, pk: str) -> Response:
        """Revoke its gateway's token, and have gShare's own gateway serve its sessions."""
        cluster = self.get_object_to_change()
        operators.remove_gateway(cluster, actor=self.caller)
        return self.show(cluster)

    def update_row(self, row: Cluster, changes: Fields) -> None:
        access, credentials = _pop_access(changes), _pop_credentials(changes)
        clusters.edit(row, changes, access, credentials, actor=self.caller)

    @extend_schema(
        parameters=[serializers.DeregistrationSerializer], responses={200: serializers.RemainsSerializer, 204: None}
    )
    def destroy(self, request: Request, pk: str) -> Response:
        """Deregister it and revoke its credential. The super_admins are notified of what remains there."""
        cluster, query = self.get_object_to_change(), serializers.DeregistrationSerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        erasing = {name: query.validated_data[name] for name in ("erase_workspaces", "erase_volumes")}
        remains = deregistration.deregister(cluster, **erasing, actor=self.caller)
        if query.validated_data["report"]:
            return Response(serializers.RemainsSerializer(remains).data)
        return Response(status=status.HTTP_204_NO_CONTENT)


def _pop_access(fields: Fields) -> probing.Access:
    return probing.Access(*(fields.pop(name, "") for name in ("kubeconfig", "kubeconfig_context", "api_server")))


def _pop_credentials(fields: Fields) -> Credentials | None:
    given = fields.pop("prometheus_credentials", None)
    return None if given is None else Credentials(**given)


class NodeViewSet(DeleteMixin[Node], EditViewSet[Node]):
    """Empty for all but super_admins."""

    queryset = Node.objects.select_related("cluster", "watch").prefetch_related("devices__offering")
    serializer_class = serializers.NodeSerializer
    filterset_fields = ["cluster", "pool", "present"]

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    @idempotent
    def cordon(self, request: Request, pk: str) -> Response:
        """Start nothing new here, in gShare or in Kubernetes."""
        return self._ask(nodes.cordon, self.get_object_to_change())

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    @idempotent
    def uncordon(self, request: Request, pk: str) -> Response:
        """Take sessions again, and call off any drain."""
        return self._ask(nodes.uncordon, self.get_object_to_change())

    @extend_schema(request=serializers.DrainSerializer, responses=serializers.DrainedNodeSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def drain(self, request: Request, pk: str) -> Response:
        """Tell the owners of its sessions, and move or terminate them at a deadline. It lists the bookings hit."""
        maintenance.drain(self.get_object_to_change(), **self.parse(serializers.DrainSerializer), actor=self.caller)
        return Response(
            serializers.DrainedNodeSerializer(self.get_object(), context=self.get_serializer_context()).data
        )

    @extend_schema(parameters=[serializers.ConfirmationSerializer])
    def destroy(self, request: Request, pk: str) -> Response:
        """Delete an offline node, vouching that it is off."""
        return super().destroy(request, pk)

    def update_row(self, row: Node, changes: Fields) -> None:
        if "pool" in changes:
            pools.assign(row, changes["pool"], actor=self.caller)

    def delete_row(self, row: Node) -> None:
        query = serializers.ConfirmationSerializer(data=self.request.query_params)
        query.is_valid(raise_exception=True)
        maintenance.delete_node(row, **query.validated_data, actor=self.caller)

    def _ask(self, service: Callable[..., None], node: Node) -> Response:
        service(node, actor=self.caller)
        return self.show(node)


class NodePoolViewSet(ManageViewSet[NodePool]):
    """With neither `group` nor `organization`, a pool is shared. PATCH a node's `pool` to put it in one."""

    queryset = NodePool.objects.all()
    serializer_class = serializers.NodePoolSerializer

    @extend_schema(request=serializers.PassOnSerializer)
    @action(detail=True, methods=["post"], url_path="pass-on")
    @idempotent
    def pass_on(self, request: Request, pk: str) -> Response:
        """As an org_admin, keep a pool of your organization for one of its groups."""
        passing_on.check_may_pass_on(self.caller, pool := self.get_object())
        passing_on.pass_on(pool, **self.parse(serializers.PassOnSerializer), actor=self.caller)
        return self.show(pool)

    def update_row(self, row: NodePool, changes: Fields) -> None:
        pools.change(row, changes, actor=self.caller)
