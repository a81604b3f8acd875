"""Encoders, memory, action distributions, actors and critics."""
