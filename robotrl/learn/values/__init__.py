"""Searchers that learn the value of each choice in each state, between trials."""
