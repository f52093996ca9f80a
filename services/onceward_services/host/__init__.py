"""The one place that wires services and plugins together."""
