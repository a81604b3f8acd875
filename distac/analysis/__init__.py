"""Comparing, reporting on, exporting and tuning runs."""
