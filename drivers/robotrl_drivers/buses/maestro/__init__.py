"""Hobby servos on a Pololu Maestro."""
