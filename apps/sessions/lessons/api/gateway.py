"""What gateways ask for the hand in JupyterLab. `workers.gateway.classroom` is the other end."""

from django.conf import settings
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.serializers import Strict
from apps.core.errors import Forbidden, Refusal
from apps.core.ids import ID_LENGTH
from apps.core.rate_limits import RateLimited
from apps.fleet.api.internal import GatewayView
from apps.runtimes.admissions import MOST_DESKS
from apps.sessions.api.gateway import VisitSerializer
from apps.sessions.lessons import desks
from apps.sessions.lessons.api.serializers import DeskSerializer, QuestionSerializer
from apps.sessions.lessons.services import arrivals, talking
from apps.sessions.models import Visit
from apps.sessions.services import visits


class VisitsSerializer(Strict):
    visit_ids = serializers.CharField(max_length=MOST_DESKS * (ID_LENGTH + 1), allow_blank=True)


class ActSerializer(VisitSerializer, QuestionSerializer):
    act = serializers.ChoiceField(["raise", "lower", "keep_running"])


class DesksView(GatewayView):
    def post(self, request: Request, cluster_id: str) -> Response:
        visit_ids = self.parse(VisitsSerializer)["visit_ids"].split()[:MOST_DESKS]
        return Response({"desks": _desks_of(visits.in_class(self.gateway, visit_ids))})


class ActView(GatewayView):
    def post(self, request: Request, cluster_id: str) -> Response:
        fields = self.parse(ActSerializer)
        if not (found := visits.in_class(self.gateway, [fields["visit_id"]])):
            raise Forbidden("Your visit to this session has ended.")
        group, user = found[0].run.session.group, found[0].user
        if fields["act"] == "raise":
            try:
                talking.raise_hand(group, user, fields.get("question", ""))
            except RateLimited as refusal:  # A gateway would take 429 for an outage.
                raise Refusal(refusal.message) from None
        elif fields["act"] == "lower":
            talking.lower_hand(group, user.pk, actor=user)
        else:
            arrivals.keep_running(group, user)
        return Response({"desk": _desks_of(found)[found[0].pk]})


def _desks_of(found: list[Visit]) -> dict[str, object]:
    seats = {visit: (visit.run.session.group_id, visit.user_id) for visit in found}
    by_seat, serializer = desks.desks_at(seats.values()), DeskSerializer()
    return {
        visit.pk: serializer.to_representation(by_seat[seat])
        | {"url": f"{settings.PUBLIC_URL}{visit.run.session.get_absolute_url()}#class"}
        for visit, seat in seats.items()
    }
