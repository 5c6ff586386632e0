"""Learners that need a game's rules."""
