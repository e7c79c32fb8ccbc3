from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from apps.accounts.models import User
from apps.audit.admin import Fields, ReadOnly, ReadOnlyAdmin, ServiceAdmin
from apps.signin.models import Attempt, AuthenticatorApp, ClaimedRole, ClaimMapping, Identity, MappedMembership
from apps.signin.services import mappings, totp


class DeleteOnly(ReadOnly):
    def has_delete_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return True


@admin.register(Identity)
class IdentityAdmin(DeleteOnly, ServiceAdmin[Identity]):
    """Deleting one lets the account be linked again, by its address."""

    fields = list_display = ("user", "issuer", "subject", "created_at")
    search_fields = ["user__email", "subject"]


@admin.register(ClaimMapping)
class ClaimMappingAdmin(ServiceAdmin[ClaimMapping]):
    autocomplete_fields = ["group", "organization"]
    list_display = ["value", "role", "group", "organization"]
    list_filter = ["role"]
    list_select_related = ["group", "organization"]
    search_fields = ["value", "group__name"]

    def create_row(self, row: ClaimMapping, form: Fields, actor: User) -> None:
        mappings.create(row, actor=actor)


@admin.register(MappedMembership)
class MappedMembershipAdmin(DeleteOnly, ServiceAdmin[MappedMembership]):
    """Deleting one keeps its membership, as if an admin had made it."""

    fields = list_display = ("membership", "role")
    list_select_related = ["membership__user", "membership__group", "membership__organization"]
    search_fields = ["membership__user__email", "membership__group__name"]


@admin.register(ClaimedRole)
class ClaimedRoleAdmin(ReadOnlyAdmin[ClaimedRole]):
    fields = list_display = ("user", "value", "role", "group", "organization", "has_joined", "confirmed_at")
    list_select_related = ["user", "group", "organization"]
    search_fields = ["user__email", "value"]


@admin.register(Attempt)
class AttemptAdmin(ReadOnlyAdmin[Attempt]):
    fields = list_display = ("created_at", "kind", "network")
    list_filter = ["kind"]
    search_fields = ["network"]


@admin.register(AuthenticatorApp)
class AuthenticatorAppAdmin(ReadOnlyAdmin[AuthenticatorApp]):
    fields = list_display = ("user", "created_at", "last_used_at")
    search_fields = ["user__email"]
    actions = ["reset"]

    @admin.action(description="Reset, for a lost device")
    def reset(self, request: HttpRequest, apps: QuerySet[AuthenticatorApp]) -> HttpResponse | None:
        def reset(app: AuthenticatorApp, *, actor: User) -> None:
            totp.reset(app.user, actor=actor)

        warning = "Their sign-ins and API tokens end, and they need no code. Make sure that it is they who asked."
        return self.confirm(request, apps, reset, warning=warning, done="Reset")
