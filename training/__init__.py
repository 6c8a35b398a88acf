"""The training set of the built-in classifier, and the command that builds its weights."""
