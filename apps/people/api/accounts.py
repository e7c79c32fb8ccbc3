from django.db.models import Prefetch, QuerySet
from django_filters.rest_framework import BooleanFilter, CharFilter, FilterSet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import Group, Membership, Organization, Role, User, highest_role
from apps.audit.access import get_visible_or_404
from apps.audit.api.base import CreateViewSet, Fields, ManageViewSet, idempotent
from apps.core.api.serializers import ModelSerializer
from apps.core.errors import Forbidden
from apps.core.limits import MAX_PASSWORD_LENGTH
from apps.people import authority
from apps.people.api.invitations import InvitationSerializer
from apps.people.api.terms import TermActions
from apps.people.models import Invitation
from apps.people.services import lifecycle, memberships
from apps.people.services.adding import add_or_invite
from apps.reports.services import moves

_VISIBLE_MEMBERSHIPS = "visible_memberships"


class UserSerializer(ModelSerializer[User]):
    role = serializers.SerializerMethodField(help_text="Their highest within your scope.")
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

    def to_representation(self, instance: User) -> Fields:
        shown, caller = super().to_representation(instance), self.context["request"].user
        is_super_admin = instance.is_super_admin and caller.is_super_admin
        return shown | {"is_super_admin": is_super_admin}

    @extend_schema_field(serializers.ChoiceField(Role.choices))
    def get_role(self, user: User) -> Role:
        if user.is_super_admin and self.context["request"].user.is_super_admin:
            return Role.SUPER_ADMIN
        return highest_role(getattr(user, _VISIBLE_MEMBERSHIPS))


class UserFilter(FilterSet):  # type: ignore[misc]  # django-filter has no types.
    email = CharFilter(lookup_expr="iexact")
    is_active = BooleanFilter()


class UserViewSet(CreateViewSet[User]):
    """People are disabled, never deleted: the ledger refers to them."""

    queryset = User.objects.all()
    serializer_class = UserSerializer
    filterset_class = UserFilter

    def get_queryset(self) -> QuerySet[User]:
        """With only the memberships that the caller may see, from which the serializer takes the role."""
        people = super().get_queryset()
        if getattr(self, "swagger_fake_view", False):
            return people
        # Under another name, or checks of authority would take these for all that the person has.
        visible = Prefetch("memberships", Membership.objects.visible_to(self.caller), to_attr=_VISIBLE_MEMBERSHIPS)
        return people.prefetch_related(visible)

    @action(detail=False)
    def me(self, request: Request) -> Response:
        return self.show(self.caller)

    def create_row(self, fields: Fields) -> User:
        password = fields.pop("password", "")
        return lifecycle.create_person(User(**fields), password=password, actor=self.caller)

    def partial_update(self, request: Request, pk: str) -> Response:
        """An org_admin can set `is_active`, for someone who belongs to nothing outside their organization."""
        if self.caller.is_super_admin:
            return super().partial_update(request, pk)
        user = self.get_object()
        organization = authority.organization_that_may_disable(self.caller, user)
        if set(request.data) != {"is_active"}:  # Before parsing, which would say whether an address is taken.
            raise Forbidden("Only a super_admin can change anything but is_active.")
        is_active = self.parse(UserSerializer, user)["is_active"]
        lifecycle.set_active(user, is_active, organization=organization, actor=self.caller)
        return self.show(user)

    def update_row(self, row: User, changes: Fields) -> None:
        password = changes.pop("password", "")
        lifecycle.update_person(row, changes, password=password, actor=self.caller)


class OrganizationSerializer(ModelSerializer[Organization]):
    class Meta:
        model = Organization
        fields = ["id", "name", "time_zone", "created_at"]


class OrganizationViewSet(ManageViewSet[Organization]):
    queryset = Organization.objects.all()
    serializer_class = OrganizationSerializer

    def partial_update(self, request: Request, pk: str) -> Response:
        """Its org_admins can set `time_zone`."""
        organization = self.get_object()
        self.caller.check_administers(organization)
        if set(request.data) - {"time_zone"}:
            self.require_super_admin()
        self.update_row(organization, self.parse(OrganizationSerializer, organization))
        return self.show(organization)


class GroupSerializer(ModelSerializer[Group]):
    class Meta:
        model = Group
        fields = [
            "id",
            "name",
            "organization",
            "namespace",
            "personal_for",
            "term_ends_at",
            "archived_at",
            "created_at",
        ]


class GroupFilter(FilterSet):  # type: ignore[misc]  # django-filter has no types.
    organization = CharFilter()  # The stock filter would tell a missing id from a hidden one.
    archived = BooleanFilter("archived_at", "isnull", exclude=True)


class GroupViewSet(TermActions, ManageViewSet[Group]):
    queryset = Group.objects.all()
    serializer_class = GroupSerializer
    filterset_class = GroupFilter

    @idempotent
    def create(self, request: Request) -> Response:
        """An org_admin names their `organization`."""
        if not self.caller.administered_organizations().exists():
            self.require_super_admin()
        fields = self.parse(GroupSerializer)
        self._require_above(Group(**fields))
        return self.show(self.create_row(fields), status.HTTP_201_CREATED)

    def get_object_to_change(self) -> Group:
        self._require_above(group := self.get_object())
        return group

    def update_row(self, row: Group, changes: Fields) -> None:
        authority.check_only(self.caller, row, changes, ["name"])
        moves.update_group(row, changes, actor=self.caller)

    def delete_row(self, row: Group) -> None:
        lifecycle.delete_group(row, actor=self.caller)

    def _require_above(self, group: Group) -> None:
        if not memberships.is_above(self.caller, group):
            raise Forbidden("Only an admin of the group's organization can do this.")


class MembershipSerializer(ModelSerializer[Membership]):
    class Meta:
        model = Membership
        fields = ["id", "user", "role", "group", "organization", "expires_at", "created_at"]


class NewMembershipSerializer(MembershipSerializer):
    email = serializers.EmailField(
        required=False, max_length=254, help_text="Instead of `user`, for a group. A new person gets an invitation."
    )

    class Meta(MembershipSerializer.Meta):
        fields = [*MembershipSerializer.Meta.fields, "email"]
        extra_kwargs = {"user": {"required": False}}

    def validate(self, attrs: Fields) -> Fields:
        if ("user" in attrs) == ("email" in attrs) or ("email" in attrs and not attrs.get("group")):
            raise serializers.ValidationError("Give either a user, or an email and a group.")
        Membership(**{name: value for name, value in attrs.items() if name != "email"}).validate_constraints(["user"])
        return attrs


class MembershipViewSet(ManageViewSet[Membership]):
    """An org_admin takes an `organization`; every other role takes a `group`."""

    queryset = Membership.including_expired.all()  # `visible_to` leaves them out, at the time of the request.
    serializer_class = MembershipSerializer
    filterset_fields = ["user", "group", "organization"]

    @extend_schema(request=NewMembershipSerializer, responses={201: MembershipSerializer, 202: InvitationSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        """Someone with an account outside the organization is only invited, and the answer is 202."""
        if not self.caller.is_admin:
            raise Forbidden("Only an admin can do this.")
        fields = self.parse(NewMembershipSerializer)
        scope = fields.get("group") or fields["organization"]
        role, end = fields.get("role", Role.MEMBER), fields.get("expires_at")
        authority.check_may_grant(self.caller, scope, role, end)
        if "user" in fields and scope.memberships.filter(user=fields["user"]).exists():
            raise serializers.ValidationError(f"{fields['user']} is already in {scope}.")
        row = add_or_invite(fields.get("email") or fields["user"].email, scope, role, end, actor=self.caller)
        if isinstance(row, Invitation):
            return Response(InvitationSerializer(row).data, status=status.HTTP_202_ACCEPTED)
        return self.show(row, status.HTTP_201_CREATED)

    def destroy(self, request: Request, pk: str) -> Response:
        """Remove someone, or yourself. A scope's last admin is refused, and can use `leave`."""
        membership = self.get_object()
        if membership.user == self.caller:
            memberships.check_may_leave(membership)
        else:
            self.caller.check_administers(membership.scope)
        memberships.remove_member(membership, actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"])
    def leave(self, request: Request, pk: str) -> Response:
        """End your own membership. Your sessions there pause and keep their files, and its unused credit goes back."""
        memberships.leave(get_visible_or_404(request._request, self.caller.memberships.all(), pk))
        return Response(status=status.HTTP_204_NO_CONTENT)

    def get_object_to_change(self) -> Membership:
        membership = self.get_object()
        self.caller.check_administers(membership.scope)
        return membership

    def update_row(self, row: Membership, changes: Fields) -> None:
        authority.check_may_change(self.caller, row, changes)
        memberships.change_member(row, changes, actor=self.caller)
