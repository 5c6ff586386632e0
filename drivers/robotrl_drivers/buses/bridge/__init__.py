"""Hobby servos on the Arduino bridge."""
