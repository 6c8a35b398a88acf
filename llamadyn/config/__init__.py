"""Typed, frozen settings, and the loader that reads them from config.ini."""
