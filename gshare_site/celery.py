import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gshare_site.settings")

app = Celery("gshare", include=["workers.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()  # The current app is otherwise kept for each thread.
