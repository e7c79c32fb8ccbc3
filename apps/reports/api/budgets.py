from apps.accounts.scopes import Scope
from apps.core.api.serializers import Credits
from apps.credits import levels
from apps.credits.api.rules import RULE_FIELDS, RuleSerializer, RuleViewSet
from apps.credits.models import Budget
from apps.reports.services import budgets


class BudgetSerializer(RuleSerializer[Budget]):
    spent = Credits(source="used_micros", read_only=True, help_text="This month.")

    class Meta:
        model = Budget
        fields = [*RULE_FIELDS, "spent"]
        extra_kwargs = {"from_above": {"help_text": "Its own admins cannot change it. True for an admin above it."}}


class BudgetViewSet(RuleViewSet[Budget]):
    queryset = Budget.objects.with_scopes()
    serializer_class = BudgetSerializer
    set_rule = staticmethod(budgets.set_budget)

    def is_from_above_by_default(self, scope: Scope) -> bool:
        return levels.acts_for(self.caller, levels.above(scope))
