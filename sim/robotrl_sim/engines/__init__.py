"""Adapters from a robot, its scene and its servos' Drive to a physics engine."""
