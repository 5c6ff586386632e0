"""Searchers that improve a policy's parameters from trials, with no model."""
