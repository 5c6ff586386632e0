"""Guided policy search, in its mirror-descent form (Montgomery and Levine 2016)."""
