"""Defaults that `--help` shows, apart from all that is slow to import."""

TRANSFER_TRIALS = 10
