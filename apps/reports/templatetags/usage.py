from urllib.parse import urlencode

from django import template
from django.urls import reverse

from apps.accounts.models import User
from apps.core.amounts import MICROS_PER_CREDIT, format_credits, format_milli
from apps.core.charts.units import Unit
from apps.reports.spending.idle_cost import GpuTime
from apps.reports.spending.tally import Figures
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.models import Session
from apps.sessions.usage.advice import Advice, advice_for
from apps.sessions.usage.charts import charts_of
from apps.sessions.usage.history import LEAST_COVERAGE, usage_of

register = template.Library()


@register.inclusion_tag("reports/parts/usage.html")
def session_usage(session: Session, viewer: User) -> dict[str, object]:
    usage = usage_of(session)
    charts = charts_of(usage)
    return {
        "session": session,
        "is_owner": session.owner_id == viewer.pk,
        "charts": charts if any(each.summary for each in charts) else [],
        "advice": advice_for(session, usage),
    }


@register.filter
def spelled_in(amount: float, unit: Unit) -> str:
    return unit.spell(amount)


@register.filter
def rough_credits(micros: int) -> str:
    """For an estimate, which is cut to hundredths."""
    return format_credits(micros - micros % (MICROS_PER_CREDIT // 100))


@register.filter
def utilization(time: GpuTime) -> str:
    if time.utilization_percent is None:
        return "Unknown" if time.hours else "No GPU"
    return f"{time.utilization_percent:.0f}%"


@register.filter
def is_patchy(time: GpuTime) -> bool:
    return time.is_measured and time.measured_hours < LEAST_COVERAGE * time.hours


@register.filter
def idle_credits(figures: Figures) -> str:
    return "Unknown" if figures.idle_micros is None else rough_credits(figures.idle_micros)


@register.filter
def resize_url(advice: Advice) -> str:
    """Leads to "Change size", with the answers that differ filled in."""
    answers: dict[str, object] = {"preset": advice.size.preset.pk}
    if (gpu := advice.size.gpu) is None:
        answers |= {"gpu": "none"}
    elif gpu.memory_milli == WHOLE_CARD and advice.changes_gpu:
        answers |= {"gpu": "cards", "count": gpu.count}
    elif advice.changes_gpu:
        answers |= {"gpu": "share", "share": format_milli(gpu.memory_milli)}
    return f"{reverse('resize_session', args=[advice.resized.pk])}?{urlencode(answers)}"
