"""Hiwonder LX-16A servos."""
