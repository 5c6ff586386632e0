"""Searchers, which get data and never a robot; the training that feeds them; and the verdict."""
