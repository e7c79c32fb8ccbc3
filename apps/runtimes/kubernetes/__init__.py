"""The runtime for Kubernetes clusters with HAMi. Only `client` imports the slow `kubernetes` package."""
