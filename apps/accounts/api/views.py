from typing import cast

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts import services
from apps.accounts.models import ApiToken
from apps.audit.api.base import ReadViewSet, idempotent
from apps.core.api.serializers import ModelSerializer, Strict
from apps.core.limits import MAX_NAME_LENGTH, MAX_TOKEN_DAYS


class TokenSerializer(ModelSerializer[ApiToken]):
    class Meta:
        model = ApiToken
        fields = ["id", "user", "name", "state", "created_at", "expires_at", "last_used_at", "revoked_at"]


class IssuedTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="Shown only this once.")

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "token"]


class NewTokenSerializer(Strict):
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    days = serializers.IntegerField(min_value=1, max_value=MAX_TOKEN_DAYS, default=services.DEFAULT_TOKEN_DAYS)


class TokenViewSet(ReadViewSet[ApiToken]):
    queryset = ApiToken.objects.all()
    serializer_class = TokenSerializer

    @action(detail=False)
    def current(self, request: Request) -> Response:
        """The token that this request came with."""
        return self.show(cast(ApiToken, request.auth))

    @extend_schema(request=NewTokenSerializer, responses={201: IssuedTokenSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        fields, made_with = self.parse(NewTokenSerializer), cast(ApiToken, request.auth)
        token, secret = services.issue_token(self.caller, **fields, made_with=made_with, actor=self.caller)
        return Response({**TokenSerializer(token).data, "token": secret}, status=status.HTTP_201_CREATED)

    def destroy(self, request: Request, pk: str) -> Response:
        """Revoke the token."""
        services.revoke_token(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)
