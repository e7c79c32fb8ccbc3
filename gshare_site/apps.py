from django.apps import AppConfig
from django.contrib.admin.apps import AdminConfig


class SiteConfig(AppConfig):
    name = "gshare_site"

    def ready(self) -> None:
        # Every process that runs a service sends tasks through this app.
        from gshare_site import celery  # noqa: F401


class GshareAdminConfig(AdminConfig):
    default = False
    default_site = "gshare_site.admin_site.AdminSite"
