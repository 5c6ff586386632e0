"""Feetech SCS servos. Their frames are those of feetech/codec.py."""
