"""In the lab's first cluster, node1 has A100s and node2 has H100s."""

A100, H100 = "NVIDIA A100-SXM4-40GB", "NVIDIA H100 80GB HBM3"
SAVE = "open('kept.txt', 'w').write('kept')"


def show(api, session):
    return api.get(f"/sessions/{session['id']}")


def runs_of(api, session):
    return api.results(f"/sessions/{session['id']}/runs")


def node_named(api, name):
    return next(node for node in api.results("/nodes") if node["name"] == name)


def notices(api):
    return [notice["title"] for notice in reversed(api.results("/notifications"))]
