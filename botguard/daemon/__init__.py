"""Drives the engine from the live host."""
