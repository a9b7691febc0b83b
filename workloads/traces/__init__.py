"""Readers of public traces: a module each, named as the `format` in scenario files."""
