apiVersion: v2
name: onceward
description: A self-hosted runtime for LLM agents that never act twice
type: application
version: 0.1.0
appVersion: 0.1.0
# The pods' preStop hook uses the sleep action.
kubeVersion: ">=1.30.0-0"
