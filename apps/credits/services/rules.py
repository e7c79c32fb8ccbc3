"""Setting and removing a scope's refills and budgets."""

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.accounts.scopes import Scope
from apps.audit import services as audit
from apps.core.amounts import credits_decimal
from apps.core.months import Month
from apps.credits import levels
from apps.credits.models.monthly import MonthlyRule, Rule, first_day


def setter_of(scope: Scope, *, from_above: bool) -> Scope | None:
    """The level whose admins may change such a rule. It is also the one that pays a refill."""
    return levels.above(scope) if from_above else scope


@transaction.atomic
def set_rule(model: type[Rule], scope: Scope, *, from_above: bool, amount_micros: int, mode: str, actor: User) -> Rule:
    levels.check_acts_for(actor, setter_of(scope, from_above=from_above))
    if isinstance(scope, Group):
        scope.check_not_archived()
    wanted = {"amount_micros": amount_micros, "mode": mode}
    key = {"group" if isinstance(scope, Group) else "organization": scope, "from_above": from_above}
    defaults = wanted | {"month_began": first_day(Month.of(timezone.now(), scope.zone))}
    model(**key, **defaults).clean_fields()
    rule, is_new = model._default_manager.select_for_update().get_or_create(defaults, **key)
    before = {} if is_new else _terms(rule)
    rule.amount_micros, rule.mode = amount_micros, mode
    if _terms(rule) != before:
        rule.save(update_fields=wanted)
        audit.record(f"{rule._meta.model_name}.set", rule, actor=actor, before=before, after=_terms(rule))
    return rule


@transaction.atomic
def remove_rule(rule: MonthlyRule, *, actor: User) -> None:
    levels.check_acts_for(actor, setter_of(rule.scope, from_above=rule.from_above))
    audit.record(f"{rule._meta.model_name}.delete", rule, actor=actor, before=_terms(rule))
    rule.delete()


def _terms(rule: MonthlyRule) -> dict[str, object]:
    return {"amount": credits_decimal(rule.amount_micros), "mode": rule.mode, "from_above": rule.from_above}
