"""The shipped definition. An API server silently drops whatever its schema lacks."""

import yaml

from tests.support.server import CHECKOUT

FOLDER = CHECKOUT / "deploy/metric-access"
_SCHEMA = next(yaml.safe_load_all((FOLDER / "crd.yaml").read_text()))["spec"]["versions"][0]["schema"]
SPEC_SCHEMA, STATUS_SCHEMA = map(_SCHEMA["openAPIV3Schema"]["properties"].get, ["spec", "status"])


def paths_in(value, path=""):
    if isinstance(value, list):
        return {inner for item in value for inner in paths_in(item, path)}
    if not isinstance(value, dict) or path.endswith(("labelSelectors", "extraLabels", "headers")):
        return {path}
    return {inner for name, item in value.items() for inner in paths_in(item, f"{path}.{name}")}


def paths_of(schema, path=""):
    if not (properties := schema.get("items", schema).get("properties")):
        return {path}
    return {inner for name, item in properties.items() for inner in paths_of(item, f"{path}.{name}")}


def fields_unknown_to(schema, value):
    return sorted(paths_in(value) - paths_of(schema))
