"""Learners of networks. A searcher imports JAX only once it learns, so that its runs open without it."""
