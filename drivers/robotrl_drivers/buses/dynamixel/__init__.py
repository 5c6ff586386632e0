"""Dynamixel X servos, on Protocol 2.0."""
