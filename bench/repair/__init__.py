"""How well repairs work on a real llama-server, and what they cost."""
