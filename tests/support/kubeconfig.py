TOKEN = "a-very-secret-cluster-token"
KUBECONFIG = f"""
apiVersion: v1
kind: Config
current-context: main
contexts: [{{name: main, context: {{cluster: main, user: gshare}}}}]
clusters: [{{name: main, cluster: {{server: "https://127.0.0.1:6443"}}}}]
users: [{{name: gshare, user: {{token: {TOKEN}}}}}]
"""
