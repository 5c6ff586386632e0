"""Dynamixel AX and MX servos, on Protocol 1.0. Its frames are those of feetech/codec.py."""
