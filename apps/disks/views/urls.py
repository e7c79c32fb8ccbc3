from django.urls import path

from apps.disks.views import workspace

urlpatterns = [path("sessions/<id:pk>/disk/", workspace.grow, name="grow_workspace")]
