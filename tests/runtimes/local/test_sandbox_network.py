"""Where a sandboxed job can connect to, in a network of the test's own."""

import json
import ssl
from dataclasses import asdict, replace
from ipaddress import ip_address, ip_network

import pytest

from apps.runtimes import egress
from apps.runtimes.egress import SessionNetwork
from apps.runtimes.kubernetes import egress as policies
from apps.runtimes.local.limits.caps import Caps, Folder, LimitFiles
from apps.runtimes.local.run_folder import RunFolder
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.local.sandbox import firewall, support
from apps.runtimes.local.sandbox.plan import SandboxConfig
from tests.runtimes.contract import new_job, run_job
from tests.runtimes.local.support import home_of, running
from tests.support import own_network as lab
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

# It answers each line of JSON that is written to a new file `question`.
DIALLER = """
import json, os, pathlib, socket, time

def connects(host, port):
    try:
        socket.create_connection((host, port), timeout=30).close()
    except OSError:
        return False
    return True

while True:
    if os.path.exists("question"):
        answer = [connects(*each) for each in json.loads(pathlib.Path("question").read_text())]
        os.unlink("question")
        pathlib.Path("draft").write_text(json.dumps(answer))
        os.rename("draft", "answer")
    time.sleep(0.02)
"""
CARRIER = str(firewall.SUBNET[2])  # slirp4netns's name for the machine's loopback.
THE_MACHINE = [lab.MACHINE, lab.MACHINE_V6, CARRIER, str(firewall.SUBNET[3]), "fd00::2", "::ffff:127.0.0.1"]
THE_WORLD = [lab.PUBLIC, lab.OTHER_PUBLIC, lab.PUBLIC_V6, lab.PRIVATE, lab.OTHER_PRIVATE, lab.PRIVATE_V6]
CLOSED = SessionNetwork(only_internet=True)


@pytest.fixture
def reached(root, runtime, make_spec):
    """Give a running job these settings, and a function that says which of some hosts it can connect to."""
    with lab.own_network():
        spec = make_spec(job=new_job('exec python -c "$1"', DIALLER))
        runtime.apply(spec)
        home = home_of(root, spec)

        def reached(hosts, port=lab.PORT):
            (home / "asking").write_text(json.dumps([(host, port) for host in hosts]))
            (home / "asking").rename(home / "question")
            wait_for((home / "answer").exists, interval=0.02, what=lambda: runtime.output(spec.ref))
            answer = json.loads((home / "answer").read_text())
            (home / "answer").unlink()
            return [host for host, connects in zip(hosts, answer, strict=True) if connects]

        reached.spec = spec
        yield reached


def change_settings(root, network):
    LocalRuntime(root, sandbox=SandboxConfig(network)).observe()


def test_it_follows_the_settings_and_the_machines_addresses_and_never_reaches_the_machine(root, reached):
    everything = [*THE_MACHINE, *THE_WORLD]
    wait_for(lambda: reached([lab.PUBLIC_V6]), what="its IPv6 address")
    assert reached(everything) == [lab.PUBLIC, lab.OTHER_PUBLIC, lab.PUBLIC_V6]

    allowed, blocked = egress.ranges("10.0.0.0/8", lab.MACHINE), egress.ranges("10.30.0.0/16", lab.OTHER_PUBLIC)
    proxy = f"http://user:password@{lab.MACHINE}:{lab.OTHER_PORT}"
    change_settings(root, replace(CLOSED, allowed_ranges=allowed, blocked_ranges=blocked, http_proxy=proxy))
    wait_for(lambda: reached([lab.PRIVATE]), what="the new rules")
    assert reached(everything) == [lab.PUBLIC, lab.PUBLIC_V6, lab.PRIVATE]
    assert reached([lab.MACHINE, lab.OTHER_PUBLIC], lab.OTHER_PORT) == [lab.MACHINE]

    lab.ip("address add 198.51.100.1/32 dev eth0")
    [supervisor] = running("supervisor", reached.spec)
    [carrier] = [child for child in supervisor.children() if child.name() == "slirp4netns"]
    change_settings(root, SessionNetwork())
    carrier.kill()
    wait_for(lambda: reached([lab.OTHER_PRIVATE]), what="the new rules, and a new slirp4netns")
    wait_for(lambda: reached([lab.PUBLIC_V6]), what="its IPv6 address")
    assert reached([*everything, "198.51.100.1"]) == THE_WORLD


def test_without_its_firewall_it_has_no_way_out_and_its_owner_is_told(runtime, make_spec, tmp_path, monkeypatch):
    run_job(runtime, make_spec(job=new_job("true")))
    (tmp_path / "nft").write_text("#!/bin/sh\necho 'Error: out of order' >&2; exit 1\n")
    (tmp_path / "nft").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    status, printed = run_job(runtime, make_spec(job=new_job("cut -s -d: -f1 /proc/net/dev | grep -c eth")))

    assert (printed, "It has no network" in status.notice) == ("0\n", True)
    assert "nft said: Error: out of order" in support.examine(SandboxConfig()).no_way_out.reason


def test_programs_are_told_the_proxy_and_trust_the_sites_authority_too(root, runtime, make_spec):
    [*_, last] = ssl.create_default_context(cafile="/etc/ssl/certs/ca-certificates.crt").get_ca_certs(binary_form=True)
    bundle, proxy = f"# the site's\n{ssl.DER_cert_to_PEM_cert(last)}", f"http://user:hunter2@{lab.PRIVATE}:3128"
    runtime = LocalRuntime(root, sandbox=SandboxConfig(replace(CLOSED, http_proxy=proxy, ca_bundle=bundle)))
    script = (
        'echo "$https_proxy $no_proxy"; grep -c "BEGIN CERT" "$SSL_CERT_FILE"; grep "^# the" "$PIP_CERT"; touch seen'
    )
    spec = make_spec(job=new_job(script), environment={"NO_PROXY": "mine"})

    runtime.apply(spec)
    wait_for(lambda: runtime.inspect(spec.ref).is_over)

    variables, count, own = runtime.output(spec.ref).text.splitlines()
    assert (variables, int(count) > 2, own) == (f"{proxy} mine", True, "# the site's")
    assert [path for path in root.glob("runs/*/*.json") if "hunter2" in path.read_text()] == []


@pytest.mark.parametrize(
    ("allowed", "blocked"),
    [
        ([], []),
        (["0.0.0.0/0", "::/0"], []),
        (["10.0.0.0/8", "10.1.2.0/24", "169.254.0.0/16"], ["10.1.0.0/16", "8.0.0.0/8"]),
        (["10.0.0.0/8", "8.8.8.0/24"], ["10.0.0.0/8", "0.0.0.0/0", "2001:db8::/32"]),
    ],
)
def test_its_rules_give_the_verdicts_of_a_clusters_policy(allowed, blocked):
    """Only their texts are compared, so that this can cover a cloud's addresses."""
    network = replace(CLOSED, allowed_ranges=egress.ranges(*allowed), blocked_ranges=egress.ranges(*blocked))
    lines = [
        line.split() for line in firewall.rules(firewall.Policy.of(network), firewall.Machine((), (), ())).splitlines()
    ]
    ours = [(ip_network(line[2]), line[3] == "accept") for line in lines if line[1:2] == ["daddr"] and len(line) <= 5]
    [theirs] = [[peer["ipBlock"] for peer in rule["to"]] for rule in policies.rules(network) if "ports" not in rule]
    addresses = [each[-1] for each in (*egress.METADATA, *network.allowed_ranges, *network.blocked_ranges)]
    addresses += map(ip_address, ["8.8.8.8", "8.1.1.1", "1.1.1.1", "10.1.1.1", "192.168.1.1", "64:ff9b::10.1.1.1"])

    def is_open_on_a_cluster(address):
        def within(ranges):
            return any(address in ip_network(each) for each in ranges)

        return any(within([block["cidr"]]) and not within(block.get("except", [])) for block in theirs)

    for address in addresses:
        if not (address.is_multicast or address == ip_address("255.255.255.255")):  # These would reach the machine.
            is_open_here = next((is_open for addresses, is_open in ours if address in addresses), False)
            assert is_open_here == is_open_on_a_cluster(address), address


def test_a_run_can_read_what_a_later_release_writes_for_it_and_for_its_neighbours(tmp_path):
    """Its supervisor and its warden outlive an upgrade, and it ends if either does."""
    run, limits = RunFolder(tmp_path), LimitFiles(tmp_path)
    run.egress.write_text(json.dumps({"only_internet": True, "later": 1}))
    limits.create(caps := Caps(1, 1, folders={"": Folder.at(tmp_path, 1, "ses_1")}))
    stored = asdict(caps) | {"later": 1}
    stored["folders"][""]["later"] = 1
    (tmp_path / "limits/caps").write_text(json.dumps(stored))

    assert (firewall.Policy.read(run), limits.read_caps()) == (firewall.Policy(only_internet=True), caps)
