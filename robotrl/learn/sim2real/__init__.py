"""Searchers that carry a policy from the simulator to the robot."""
