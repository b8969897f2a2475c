apiVersion: v2
name: waypost
description: Waypost nodes on a PostgreSQL database that you provide.
type: application
# `make version` copies both from sdk/waypost/_version.py.
version: 1.0.0
appVersion: 1.0.0
kubeVersion: ">=1.25.0-0"
