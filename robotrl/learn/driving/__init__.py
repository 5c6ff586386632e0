"""The search for a gait that can be driven."""
