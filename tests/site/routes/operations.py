from django.utils import timezone

from apps.core import secret_store
from apps.core.models import Restore, StoredSecret
from apps.operations.models import Checkup

TABLE = """
route                       method  about  anon owner peer guest stranger group org  super
admin:core_restore_confirm  GET     -      in   403   403  403   403      403   403  200
admin:core_restore_confirm  POST    -      in   403   403  403   403      403   403  302
admin:fleet_cluster_nodes   GET     cluster in  403   403  403   403      403   403  200
"""
ADMIN_MODELS = {"core_restore": "", "core_storedsecret": "", "operations_checkup": ""}


def add_to(scene):
    scene.add(
        Checkup.objects.create(checked_at=timezone.now()),
        Restore.objects.create(backup_made_at=timezone.now(), confirmed_at=timezone.now()),
        StoredSecret.objects.get(pk=secret_store.put("secret")),
    )
