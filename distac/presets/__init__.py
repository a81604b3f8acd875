"""Tuned settings, as YAML, and the function that resolves the options of a run."""
