from django.contrib import admin
from django.http import HttpRequest

from apps.accounts.models import User
from apps.audit.admin import ReadOnlyAdmin, ServiceAdmin
from apps.core.models import Row
from apps.personal.models import FormerValue, SshKey, Variable
from apps.personal.services import ssh_keys, variables


class PersonalAdmin(ServiceAdmin[Row]):
    """An admin can take one away, but never put one into another person's sessions."""

    list_select_related = ["user"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False


@admin.register(Variable)
class VariableAdmin(PersonalAdmin[Variable]):
    fields = list_display = ("name", "user", "hide_in_logs", "updated_at")
    search_fields = ["name", "user__email"]

    def delete_row(self, row: Variable, *, actor: User) -> None:
        variables.delete_variable(row, actor=actor)


@admin.register(FormerValue)
class FormerValueAdmin(ReadOnlyAdmin[FormerValue]):
    fields = list_display = ("user", "retired_at")
    list_select_related = ["user"]
    search_fields = ["user__email"]


@admin.register(SshKey)
class SshKeyAdmin(PersonalAdmin[SshKey]):
    fields = list_display = ("name", "user", "key_type", "fingerprint", "created_at")
    search_fields = ["name", "user__email", "fingerprint"]

    def delete_row(self, row: SshKey, *, actor: User) -> None:
        ssh_keys.delete_key(row, actor=actor)
