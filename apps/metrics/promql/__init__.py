"""Confines PromQL to one tenant, without Django.

A query is read into a tree, and the text that goes to Prometheus is written from that tree. So whatever is written
as a selector has the tenant's matchers, and nothing that was not understood is passed on.
"""

from apps.metrics.promql.errors import QueryRefused
from apps.metrics.promql.query import Query, confine, confine_selector

__all__ = ["Query", "QueryRefused", "confine", "confine_selector"]
