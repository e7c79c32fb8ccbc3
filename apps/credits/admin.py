import secrets
from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html

from apps.audit.admin import ReadOnlyAdmin, ReadOnlyInline, actor_of, answer_of, credits_column
from apps.core.amounts import format_credits, format_rough_credits
from apps.core.errors import Refusal, describe
from apps.core.fields import FixedPointFormField
from apps.core.idempotency import run_once
from apps.core.limits import MAX_CREDITS, MAX_NOTE_LENGTH
from apps.core.wording import counted
from apps.credits import services
from apps.credits.models import SYSTEM_WALLET_ID, Budget, CreditRequest, Entry, Hold, Refill, Share, Transfer, Wallet
from apps.credits.services import rules
from apps.credits.services.wallets import open_for_all_scopes


class AdjustmentForm(forms.Form):
    amount = FixedPointFormField(decimal_places=6, min_value=0, max_value=MAX_CREDITS, help_text="Credits, for each.")
    note = forms.CharField(max_length=MAX_NOTE_LENGTH, required=False, help_text="Shown in their wallet.")
    key = forms.CharField(widget=forms.HiddenInput, initial=secrets.token_urlsafe)  # So a double click pays once.


@admin.register(Wallet)
class WalletAdmin(ReadOnlyAdmin[Wallet]):
    fields = list_display = ("holder", "kind", "balance", "held", "available")
    list_select_related = ["owner", "group", "organization"]
    search_fields = ["owner__email", "owner__name", "group__name", "organization__name", "=id"]
    ordering = ["owner__email"]
    actions = ["grant", "deduct"]

    held = credits_column("held_micros", "held", exact=False)
    available = credits_column("available_micros", "available", sortable=False, exact=False)

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        # So that a group or an organization is there to be chosen before it has ever had credit.
        open_for_all_scopes()
        return super().changelist_view(request, extra_context)

    @admin.display(ordering="owner__email")
    def holder(self, wallet: Wallet) -> str:
        return str(wallet)

    def kind(self, wallet: Wallet) -> str:
        """A group can have its organization's name."""
        return "Person" if wallet.owner_id else type(wallet.holder).__name__ if wallet.holder else "System"

    @admin.display(ordering="balance_micros")
    def balance(self, wallet: Wallet) -> str:
        return format_rough_credits(wallet.current_balance_micros())

    @admin.action(description="Grant credits")
    def grant(self, request: HttpRequest, wallets: QuerySet[Wallet]) -> HttpResponse | None:
        return self._adjust(request, wallets, services.grant, "Grant credits")

    @admin.action(description="Deduct credits")
    def deduct(self, request: HttpRequest, wallets: QuerySet[Wallet]) -> HttpResponse | None:
        return self._adjust(request, wallets, services.deduct, "Deduct credits")

    def _adjust(
        self, request: HttpRequest, wallets: QuerySet[Wallet], service: Callable[..., None], title: str
    ) -> HttpResponse | None:
        wallets = wallets.exclude(pk=SYSTEM_WALLET_ID)  # "Select all" ticks it too.
        if not wallets:
            self.message_user(request, "Credit comes from the system's wallet. Choose others.", messages.ERROR)
            return None
        form, actor = AdjustmentForm(answer_of(request)), actor_of(request)
        if form.is_valid():
            amount, note, key = (form.cleaned_data[name] for name in ("amount", "note", "key"))
            try:
                run_once(
                    lambda: service(wallets, amount, note=note, actor=actor),
                    caller_id=actor.pk,
                    key=key,
                    request=[title, amount, note, [wallet.pk for wallet in wallets]],
                )
            except (Refusal, ValidationError) as error:
                form.add_error(None, describe(error))
            else:
                done = f"Done: {format_credits(amount)} credits for {counted(len(wallets), 'wallet')}."
                self.message_user(request, done, messages.SUCCESS)
                return None
        return self.ask(request, title, "Either all of these wallets change, or none does.", form, wallets)


@admin.register(Hold)
class HoldAdmin(ReadOnlyAdmin[Hold]):
    fields = list_display = ("reference", "wallet", "amount")
    list_select_related = ["wallet__owner"]
    search_fields = ["=reference", "wallet__owner__email"]

    amount = credits_column("amount_micros", "amount")


@admin.register(Share)
class ShareAdmin(ReadOnlyAdmin[Share]):
    fields = list_display = ("wallet", "funder_id", "origin_id", "left")
    list_select_related = ["wallet__owner", "wallet__group"]
    search_fields = ["=funder_id", "wallet__owner__email", "wallet__group__name"]

    left = credits_column("left_micros", "left", exact=False)


@admin.register(CreditRequest)
class CreditRequestAdmin(ReadOnlyAdmin[CreditRequest]):
    list_display = ("created_at", "requester", "group", "for_group", "amount", "state", "granted", "answer")
    fields = (*list_display, "reason", "note", "closed_at")
    list_filter = ["state", "for_group"]
    list_select_related = ["requester", "group"]
    search_fields = ["requester__email", "group__name"]

    amount = credits_column("amount_micros", "amount")
    granted = credits_column("granted_micros", "granted")

    def answer(self, asked: CreditRequest) -> str:
        if asked.state != CreditRequest.State.PENDING:
            return ""
        return format_html('<a href="{}">Answer</a>', reverse("answer_credit_request", args=[asked.pk]))


@admin.register(Refill, Budget)
class MonthlyRuleAdmin(ReadOnlyAdmin[Any]):
    """They are set on their scope's Credits page."""

    fields = list_display = ("scope", "from_above", "mode", "amount", "month_began")
    list_select_related = ["group", "organization"]
    search_fields = ["group__name", "organization__name"]

    amount = credits_column("amount_micros", "amount")

    def has_delete_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return True

    def delete_model(self, request: HttpRequest, obj: Refill | Budget) -> None:
        rules.remove_rule(obj, actor=actor_of(request))


class EntryInline(ReadOnlyInline):
    model = Entry
    fields = readonly_fields = ("wallet", "amount")

    amount = credits_column("amount_micros", "amount")


@admin.register(Transfer)
class TransferAdmin(ReadOnlyAdmin[Transfer]):
    inlines = [EntryInline]
    list_display = ["created_at", "kind", "note", "period_start", "period_end"]
    list_filter = ["kind", "created_at"]
    search_fields = ["=id", "=reference", "note"]


@admin.register(Entry)
class EntryAdmin(ReadOnlyAdmin[Entry]):
    list_display = ["transfer__created_at", "wallet", "transfer__kind", "amount", "balance_after", "transfer__note"]
    fields = ["transfer", "wallet", "amount", "balance_after"]
    list_filter = ["transfer__kind", "transfer__created_at"]
    list_select_related = ["transfer", "wallet__owner", "wallet__group", "wallet__organization"]
    search_fields = ["wallet__owner__email", "=transfer__reference"]

    amount = credits_column("amount_micros", "amount")
    balance_after = credits_column("balance_after_micros", "balance after")
