"""Talking to the model's server, and knowing what it accepts."""
