"""Drives the engine from old logs and a modelled host."""
