from django.urls import re_path

from apps.core.ids import ID_PATTERN
from apps.disks.api.views import DiskViewSet

disk = DiskViewSet.as_view({"get": "disk", "post": "grow"})

urlpatterns = [re_path(rf"^sessions/(?P<pk>{ID_PATTERN})/disk$", disk, name="session-disk")]
