apiVersion: v2
name: gshare
description: Share Kubernetes GPU clusters. docs/operate/install.md explains this chart.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
