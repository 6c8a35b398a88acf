"""Drives real coding agents through the proxy. Run it with ``python -m e2e.clients``."""
