from collections.abc import Sequence
from functools import partial

from django import forms
from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse

from apps.accounts.models import Group, Membership, Organization, User
from apps.audit.admin import Fields, ReadOnlyAdmin, ReadOnlyInline, ServiceAdmin, actor_of, count_column, credits_column
from apps.core.kept_secrets import KeptPasswordField
from apps.core.limits import MAX_PASSWORD_LENGTH
from apps.people.models import Departure, Import, ImportedCredit, ImportHabit, Invitation, TermEnd
from apps.people.services import invitations, lifecycle, memberships
from apps.reports.services import moves


class MembershipInline(ReadOnlyInline):
    model = Membership
    fields = ["user", "role", "group", "organization"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Membership]:
        return super().get_queryset(request).select_related("user", "group", "organization")


class UserForm(forms.ModelForm[User]):
    new_password = KeptPasswordField(
        required=False,
        strip=False,
        max_length=MAX_PASSWORD_LENGTH,
        help_text="They must replace it when they next sign in. Without one, a new person asks for a reset.",
    )


@admin.register(User)
class UserAdmin(ServiceAdmin[User]):
    form = UserForm
    fields = ["email", "name", "new_password", "is_active", "is_super_admin", "last_login", "created_at"]
    readonly_fields = ["last_login", "created_at"]
    inlines = [MembershipInline]
    list_display = ["email", "name", "highest_role", "is_active", "last_login"]
    list_filter = ["is_active", "is_super_admin", "memberships__role"]
    search_fields = ["email", "name", "=id"]
    actions = ["disable"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("memberships")

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return False  # The ledger refers to people, so they are disabled instead.

    def create_row(self, row: User, form: Fields, actor: User) -> None:
        lifecycle.create_person(row, password=form["new_password"], actor=actor)

    def update_row(self, row: User, changes: Fields, form: Fields, actor: User) -> None:
        lifecycle.update_person(row, changes, password=form["new_password"], actor=actor)

    def highest_role(self, user: User) -> str:
        return user.role.label

    @admin.action(description="Disable")
    def disable(self, request: HttpRequest, users: QuerySet[User]) -> HttpResponse | None:
        service = partial(lifecycle.update_person, changes={"is_active": False})
        warning = "Their sessions are paused at once, and their tokens and sign-ins end."
        return self.confirm(request, users, service, warning=warning, done="Disabled", unchanged="Already disabled.")


@admin.register(Organization)
class OrganizationAdmin(ServiceAdmin[Organization]):
    inlines = [MembershipInline]
    list_display = ["name", "group_count", "created_at"]
    search_fields = ["name"]
    ordering = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Organization]:
        return super().get_queryset(request).annotate(group_count=Count("groups"))

    group_count = count_column("group_count", "groups")


@admin.register(Group)
class GroupAdmin(ServiceAdmin[Group]):
    readonly_fields = ["namespace", "personal_for", "term_ends_at", "archived_at"]
    inlines = [MembershipInline]
    list_display = ["name", "organization", "namespace", "member_count"]
    list_filter = [
        "organization",
        ("personal_for", admin.EmptyFieldListFilter),
        ("archived_at", admin.EmptyFieldListFilter),
    ]
    list_select_related = ["organization"]
    search_fields = ["name", "organization__name", "namespace", "=id"]
    ordering = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Group]:
        return super().get_queryset(request).annotate(member_count=Count("memberships"))

    member_count = count_column("member_count", "members")

    def update_row(self, row: Group, changes: Fields, form: Fields, actor: User) -> None:
        moves.update_group(row, changes, actor=actor)

    def delete_row(self, row: Group, *, actor: User) -> None:
        lifecycle.delete_group(row, actor=actor)


@admin.register(Membership)
class MembershipAdmin(ServiceAdmin[Membership]):
    autocomplete_fields = ["user", "group", "organization"]
    list_display = ["user", "role", "group", "organization", "expires_at"]
    list_filter = ["role", "group__organization"]
    list_select_related = ["user", "group", "organization"]
    search_fields = ["user__email", "group__name"]

    def create_row(self, row: Membership, form: Fields, actor: User) -> None:
        row.pk = memberships.add_member(row.user, row.scope, row.role, expires_at=row.expires_at, actor=actor).pk
        invitations.welcome([(row.user, row.scope, row.role)], actor=actor)

    def update_row(self, row: Membership, changes: Fields, form: Fields, actor: User) -> None:
        memberships.change_member(row, changes, actor=actor)

    def delete_row(self, row: Membership, *, actor: User) -> None:
        memberships.remove_member(row, actor=actor)

    def deletion_warning(self, request: HttpRequest, rows: Sequence[Membership]) -> str:
        return " ".join(map(str, memberships.plan_removal(rows, actor=actor_of(request)).consequences))


@admin.register(Invitation)
class InvitationAdmin(ReadOnlyAdmin[Invitation]):
    fields = list_display = ("email", "role", "group", "organization", "state", "created_by", "expires_at")
    list_select_related = ["group", "organization", "created_by"]
    search_fields = ["email"]
    actions = ["resend", "revoke"]

    @admin.action(description="Send again")
    def resend(self, request: HttpRequest, rows: QuerySet[Invitation]) -> None:
        self.for_each(request, rows, invitations.resend, "Sending", unchanged="It is being sent already.")

    @admin.action(description="Revoke")
    def revoke(self, request: HttpRequest, rows: QuerySet[Invitation]) -> None:
        self.for_each(request, rows, invitations.revoke, "Revoked", unchanged="It has been answered or revoked.")


@admin.register(Departure)
class DepartureAdmin(ReadOnlyAdmin[Departure]):
    fields = list_display = ("user", "group", "organization")
    list_select_related = ["user", "group", "organization"]
    search_fields = ["user__email"]


@admin.register(TermEnd)
class TermEndAdmin(ReadOnlyAdmin[TermEnd]):
    fields = ["group", "ordered_by", "is_wound_up", "successor"]
    list_display = ["group", "group__term_ends_at", "group__archived_at", "ordered_by", "successor"]
    list_select_related = ["group__organization", "ordered_by", "successor__organization"]
    search_fields = ["group__name"]


@admin.register(Import)
class ImportAdmin(ReadOnlyAdmin[Import]):
    fields = list_display = ("file_name", "group", "organization", "created_by", "created_at", "applied_at")
    list_select_related = ["group", "organization", "created_by"]
    search_fields = ["file_name"]


@admin.register(ImportHabit)
class ImportHabitAdmin(ReadOnlyAdmin[ImportHabit]):
    fields = ("user", "columns", "roles", "used_at")
    list_display = ("user", "used_at")
    list_select_related = ["user"]
    search_fields = ["user__email"]


@admin.register(ImportedCredit)
class ImportedCreditAdmin(ReadOnlyAdmin[ImportedCredit]):
    fields = list_display = ("user", "group", "total")
    list_select_related = ["user", "group"]
    search_fields = ["user__email"]

    total = credits_column("total_micros", "total")
