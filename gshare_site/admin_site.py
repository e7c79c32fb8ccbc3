from typing import Any

from django.contrib import admin
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, URLResolver, path, reverse
from django.utils.decorators import method_decorator

from apps.operations.overview import page as overview
from apps.operations.services import checkups
from gshare_site import admin_navigation, admin_search


class AdminSite(admin.AdminSite):
    site_header = site_title = "gShare admin"

    def register(self, model_or_iterable: Any, admin_class: Any = None, **options: Any) -> None:
        """Leave out libraries' own pages, which would write around the services and the audit log."""
        if admin_class and admin_class.__module__.startswith("apps."):
            super().register(model_or_iterable, admin_class, **options)

    def get_urls(self) -> list[URLResolver | URLPattern]:
        return [
            path("search/", self.admin_view(self.search), name="search"),
            path("tables/", self.admin_view(self.tables), name="tables"),
            *super().get_urls(),
        ]

    def name_of(self, model: type[models.Model]) -> str:
        return admin_navigation.name_of(model)

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        """No page lists tables by app, and Django would build that list for each."""
        return []

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        return super().each_context(request) | {
            "navigation": admin_navigation.seen_from(request.path),
            "max_query_length": admin_search.MAX_QUERY_LENGTH,
        }

    def index(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> TemplateResponse:
        found = overview.read()
        if found.checkup is None or found.checkup.is_stale:
            checkups.ask()
        return self._page(request, "index", "Overview", overview=found)

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        return redirect("admin:tables")

    def tables(self, request: HttpRequest) -> HttpResponse:
        sections = {"sections": admin_navigation.sections(), "internal": admin_navigation.internal_tables()}
        return self._page(request, "tables", admin_navigation.ALL_TABLES, **sections)

    def search(self, request: HttpRequest) -> HttpResponse:
        query = request.GET.get("q", "").strip()
        if len(query) > admin_search.MAX_QUERY_LENGTH:
            return self._page(request, "search", "Search", is_too_long=True)
        if not (row_id := admin_search.id_in(query)):
            found = admin_search.by_name(query, self, request) if query else []
        elif page := admin_search.page_of(row_id, self, request):
            return redirect(page)
        else:
            found = admin_search.traces_of(row_id)
        return self._page(request, "search", "Search", site_query=query, row_id=row_id, found=found)

    def _page(self, request: HttpRequest, template: str, title: str, **context: Any) -> TemplateResponse:
        context |= self.each_context(request) | {"title": title}
        return TemplateResponse(request, f"admin/{template}.html", context)

    @method_decorator(login_not_required)
    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        """There is one sign-in page, so that its rate limits guard the admin too."""
        if not request.user.is_authenticated:
            return redirect_to_login(request.GET.get("next") or reverse("admin:index"))
        if not self.has_permission(request):
            raise PermissionDenied("The admin is for super_admins.")
        return redirect("admin:index")

    def password_change(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        return redirect("account_change_password")
