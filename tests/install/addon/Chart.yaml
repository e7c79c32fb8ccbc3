apiVersion: v2
name: addon
description: Stands in for the charts that attach_cluster installs, which the lab cannot fetch.
version: 1.0.0
