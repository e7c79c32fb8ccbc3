import json
from dataclasses import replace

import pytest
import yaml

from tests.support.server import CHECKOUT
from tests.workers.device_plugin.hardware import ENTRY, NIC, SELECTOR
from workers.device_plugin import config
from workers.device_plugin.config import BadConfig, Resource, Selector

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

AMD = Selector(frozenset({"1dd8"}), frozenset({"1002"}), frozenset({"ionic"}), is_rdma=True)


def file(*others, **changes):
    return json.dumps({"resourceList": [ENTRY | changes, *others]}, indent=2).encode()


def selecting(**changes):
    return file(selectors=SELECTOR | changes)


@pytest.mark.parametrize(
    "content",
    [
        file(),
        file(selectors=[SELECTOR]),
        file(resourcePrefix=None, deviceType="netDevice", disableDeviceConfig=True, excludeTopology=False),
        selecting(vendors=["0x1DD8 "], drivers=["Ionic"], pciAddresses=[]),
        file().replace(b"isRdma", b"IsRdma"),
        b"\xef\xbb\xbf" + file().replace(b"\n", b"\r\n"),
        file().decode().encode("utf-16"),
    ],
    ids=range(7),
)
def test_spellings_of_the_same_resource(content):
    assert config.parse(content) == [Resource(NIC, (AMD,), asks_exporter=True)]


def test_topology_is_excluded_in_either_place_and_the_narrower_wins():
    excluding = replace(AMD, excludes_topology=True)
    for content in (file(excludeTopology=True), selecting(excludeTopology=True)):
        assert config.parse(content)[0].selectors == (excluding,)
    mixed = file(excludeTopology=True, selectors=[SELECTOR, SELECTOR | {"excludeTopology": False}])
    assert config.parse(mixed)[0].selectors == (excluding, AMD)


def test_the_shipped_file_has_both_kinds_of_nic():
    documents = yaml.safe_load_all((CHECKOUT / "deploy/device-plugin/device-plugin.yaml").read_text())
    [text] = [document["data"]["config.json"] for document in documents if document["kind"] == "ConfigMap"]
    virtual = replace(AMD, devices=frozenset({"1003"}))
    assert config.parse(text.encode()) == [Resource(NIC, (AMD,), True), Resource("amd.com/vnic", (virtual,), True)]


BAD_FILES = {
    "At line 1, column 1": b"",
    "no comments or trailing commas. At line 2, column 1": b'{"resourceList": [],\n// none\n}',
    "not text in UTF-8": b'{"resourceList": "\xe9"}',
    "nested too deeply": b"[" * 100_000,
    "larger than 1 MiB": file() + b" " * config.MAX_BYTES,
    "The file must be an object in braces, not a list": b"[1]",
    "resourceList is missing": b"{}",
    "resourceList must be an object, or a list of at least one, not []": b'{"resourceList": []}',
    "resourceList[1] must be an object": file("nic"),
    "at most 64": file(*[ENTRY] * 64),
    "has amd.com/nic more than once": file(ENTRY),
    'has the key "Vendors" twice': file().replace(b'"devices"', b'"Vendors"'),
    "resourceList[0].resourceName is missing": file(resourceName=None),
    'is named "amd.com/amd.com/nic"': file(resourceName="amd.com/nic"),
    "which is for GPUs": file(resourcePrefix="nvidia.com", resourceName="gpu"),
    'deviceType must be "netDevice", not "accelerator"': file(deviceType="accelerator"),
    'enableExporterHealthCheck must be true or false, without quotes, not "false"': file(
        enableExporterHealthCheck="false"
    ),
    "resourceList[0].selectors is missing": file(selectors=None),
    "selectors[1] would take every NIC": file(selectors=[SELECTOR, {"vendors": []}]),
    'unknown key "vendor". Is it vendors?': selecting(vendor=["1dd8"]),
    'unknown key "pfNames". It can have: vendors': selecting(pfNames=["eth0"]),
    'selectors.vendors must be a list such as ["1dd8"], not "1dd8"': selecting(vendors="1dd8"),
    'selectors.devices[1] must look like "1002", not 1003': selecting(devices=["1002", 1003]),
    'drivers[0] must look like "ionic"': selecting(drivers=["ionic, mlx5_core"]),
    'pciAddresses[0] must look like "0000:41:00.0", not "eth0"': selecting(pciAddresses=["eth0"]),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_refused_with_the_place_and_the_remedy(message, tmp_path):
    (path := tmp_path / "config.json").write_bytes(BAD_FILES[message])
    with pytest.raises(BadConfig) as refusal:
        config.read(path)
    assert str(refusal.value).startswith(f"{path}: ")
    assert message in str(refusal.value)
