"""A replay of recorded replies through the real pipeline, with no model or key."""
