"""Two of Schemathesis's checks, less what the manual promises: conversions, and revoked tokens that stay listed."""

import json
import re
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

import schemathesis
from jsonschema import Draft4Validator, FormatChecker
from schemathesis.core.failures import AcceptedNegativeData
from schemathesis.specs.openapi.checks import negative_data_rejection, use_after_free

SCALARS = {"string", "integer", "number", "boolean"}


@schemathesis.check
def refuses_what_it_cannot_convert(ctx, response, case):
    try:
        return negative_data_rejection(ctx, response, case)
    except AcceptedNegativeData as failure:
        is_elsewhere = re.search(r"\bin (header|path|cookie)", failure.message)
        if is_elsewhere or not (is_query_valid(case, response.request) and is_body_valid(case, response.request)):
            raise


@schemathesis.check
def is_gone_or_revoked(ctx, response, case):
    is_token = case.operation.path.endswith("tokens/{id}") and response.status_code == 200
    return None if is_token and response.json()["state"] == "revoked" else use_after_free(ctx, response, case)


def is_query_valid(case, request):
    """An empty parameter counts as left out, and of a repeated one the last counts."""
    sent = dict(parse_qsl(urlsplit(request.url).query, keep_blank_values=True))
    for parameter in case.operation.query:
        if text := sent.get(parameter.name):
            readings = [text, [text]]
            with suppress(ValueError):
                readings.append(json.loads(text.lower()))
            if parameter.validation_schema.get("type") == "boolean" and text in ("0", "1"):
                continue
            if not any(map(validator(parameter.validation_schema).is_valid, readings)):
                return False
    return True


def is_body_valid(case, request):
    if not (request.body and case.operation.body):
        return True  # No body is an empty object.
    errors = validator(case.operation.body[0].validation_schema).iter_errors(json.loads(request.body))
    return all(map(is_converted, errors))


def is_converted(error):
    """One scalar is read as another, and an empty string as null."""
    if error.context:
        branches = {each.schema_path[0] for each in error.context}
        return any(all(is_converted(each) for each in error.context if each.schema_path[0] == b) for b in branches)
    if error.instance == "" and allows_null(error):
        return True
    types = error.validator_value if isinstance(error.validator_value, list) else [error.validator_value]
    return error.validator == "type" and isinstance(error.instance, str | int | float) and bool(SCALARS & set(types))


def allows_null(error):
    alternatives = error.parent.validator_value if error.parent else []
    return "null" in error.schema.get("type", ()) or {"type": "null"} in alternatives


def validator(schema):
    return Draft4Validator(schema, format_checker=FormatChecker())
