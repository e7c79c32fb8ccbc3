from django_filters.rest_framework import BooleanFilter, CharFilter, FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts import services
from apps.accounts.models import ApiToken, Group, Membership, Organization, Role, User
from apps.core.api.serializers import ModelSerializer, Strict
from apps.core.api.views import CreateViewSet, Fields, ManageViewSet, ReadViewSet, idempotent
from apps.core.limits import MAX_NAME_LENGTH, MAX_PASSWORD_LENGTH, MAX_TOKEN_DAYS
from apps.onboarding import services as onboarding


class UserSerializer(ModelSerializer[User]):
    role = serializers.ChoiceField(Role.choices, read_only=True, help_text="Their highest.")
    password = serializers.CharField(
        write_only=True,
        required=False,
        trim_whitespace=False,
        max_length=MAX_PASSWORD_LENGTH,
        help_text="They must replace it when they next sign in.",
    )

    class Meta:
        model = User
        fields = ["id", "email", "name", "role", "is_active", "is_super_admin", "password", "created_at"]


class UserFilter(FilterSet):  # type: ignore[misc]  # django-filter has no types.
    email = CharFilter(lookup_expr="iexact")
    is_active = BooleanFilter()


class UserViewSet(CreateViewSet[User]):
    """People are disabled, never deleted: the ledger refers to them."""

    queryset = User.objects.prefetch_related("memberships")
    serializer_class = UserSerializer
    filterset_class = UserFilter

    @action(detail=False)
    def me(self, request: Request) -> Response:
        return self.show(self.caller)

    def create_row(self, fields: Fields) -> User:
        password = fields.pop("password", "")
        return onboarding.create_person(User(**fields), password=password, actor=self.caller)

    def update_row(self, row: User, changes: Fields) -> None:
        password = changes.pop("password", "")
        onboarding.update_person(row, changes, password=password, actor=self.caller)


class OrganizationSerializer(ModelSerializer[Organization]):
    class Meta:
        model = Organization
        fields = ["id", "name", "created_at"]


class OrganizationViewSet(ManageViewSet[Organization]):
    queryset = Organization.objects.all()
    serializer_class = OrganizationSerializer


class GroupSerializer(ModelSerializer[Group]):
    class Meta:
        model = Group
        fields = ["id", "name", "organization", "namespace", "personal_for", "created_at"]


class GroupViewSet(ManageViewSet[Group]):
    queryset = Group.objects.all()
    serializer_class = GroupSerializer
    filterset_fields = ["organization"]


class MembershipSerializer(ModelSerializer[Membership]):
    class Meta:
        model = Membership
        fields = ["id", "user", "role", "group", "organization", "created_at"]


class MembershipViewSet(ManageViewSet[Membership]):
    """An org_admin takes an `organization`; every other role takes a `group`."""

    queryset = Membership.objects.all()
    serializer_class = MembershipSerializer
    filterset_fields = ["user", "group", "organization"]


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

    @extend_schema(request=NewTokenSerializer, responses={201: IssuedTokenSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        token, secret = services.issue_token(self.caller, **self.parse(NewTokenSerializer), actor=self.caller)
        return Response({**TokenSerializer(token).data, "token": secret}, status=status.HTTP_201_CREATED)

    def destroy(self, request: Request, pk: str) -> Response:
        """Revoke the token."""
        services.revoke_token(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)
