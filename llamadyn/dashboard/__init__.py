"""The terminal dashboard: state from events, rows from state, and the screen."""
