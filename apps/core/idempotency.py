import json
from collections.abc import Callable
from datetime import timedelta
from http import HTTPStatus
from typing import Any

from django.core.exceptions import ValidationError
from django.core.serializers.json import DjangoJSONEncoder
from django.db import transaction

from apps.core import secret_store
from apps.core.errors import Refusal
from apps.core.limits import MAX_IDEMPOTENCY_KEY_LENGTH
from apps.core.models import IdempotencyKey

KEY_LIFETIME = timedelta(hours=24)


class KeyReused(Refusal):
    code = "idempotency_key_reused"
    status = HTTPStatus.UNPROCESSABLE_ENTITY


@transaction.atomic
def run_once(action: Callable[[], Any], *, caller_id: str, key: str, request: object) -> Any:
    """Run `action`, or return the JSON it returned when this caller last sent this key.

    The key commits or rolls back with the action's own writes. So a refused request can be sent
    again, and a simultaneous repeat waits on the unique index and then finds the answer.
    """
    if not (0 < len(key) <= MAX_IDEMPOTENCY_KEY_LENGTH and key.isprintable()):
        raise ValidationError(f"An idempotency key is 1 to {MAX_IDEMPOTENCY_KEY_LENGTH} printable characters.")
    fingerprint = secret_store.derive("idempotency", json.dumps(request, sort_keys=True, default=str))
    record, is_first = IdempotencyKey.objects.get_or_create(
        caller_id=caller_id, key=key, defaults={"fingerprint": fingerprint}
    )
    if record.fingerprint != fingerprint:
        raise KeyReused("This idempotency key was used for a different request. Send a new key.")
    if not is_first:
        return json.loads(secret_store.decrypt(record.encrypted_answer))
    answer = action()
    record.encrypted_answer = secret_store.encrypt(json.dumps(answer, cls=DjangoJSONEncoder))
    record.save(update_fields=["encrypted_answer"])
    return answer
