import pytest

from apps.clusters.attach.administrator import Administrator

KUBECONFIG = """# Zürich
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
clusters: [{name: lab, cluster: {server: "https://127.0.0.1:6443"}}]
users: [{name: admin, user: {tokenFile: token}}]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_kubeconfig_is_read_as_an_upload_is_and_finds_the_files_beside_it(tmp_path, encoding):
    (tmp_path / "config").write_text(KUBECONFIG, encoding, newline="\r\n")
    (tmp_path / "token").write_text("abc")

    connection = Administrator(tmp_path / "config").sign_in()

    assert (connection.server, connection.token) == ("https://127.0.0.1:6443", "abc")
