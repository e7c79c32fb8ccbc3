from django import template

from apps.core.amounts import format_rough_credits
from apps.reports.spending.breakdown import Figures
from apps.reports.spending.idle_cost import GpuTime
from apps.sessions.usage.history import LEAST_COVERAGE

register = template.Library()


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
    return "Unknown" if figures.idle_micros is None else format_rough_credits(figures.idle_micros)
