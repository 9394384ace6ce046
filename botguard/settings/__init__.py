"""The configuration file: one schema, its loader and the example made from it."""
