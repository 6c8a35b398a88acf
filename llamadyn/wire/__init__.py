"""The formats on the wire: JSON, server-sent events, requests and replies."""
