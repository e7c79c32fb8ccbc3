from django.urls import path

from apps.monitoring.delivery.views import deliveries

urlpatterns = [
    path("teams/<id:pk>/deliveries/", deliveries.deliveries, name="team_deliveries"),
    path("teams/<id:pk>/deliveries/new/", deliveries.new_delivery, name="new_delivery"),
    path("teams/<id:pk>/metric-names/", deliveries.metric_names, name="team_metric_names"),
    path("teams/deliveries/<id:pk>/edit/", deliveries.edit_delivery, name="edit_delivery"),
    path("teams/deliveries/<id:pk>/delete/", deliveries.delete_delivery, name="delete_delivery"),
]
