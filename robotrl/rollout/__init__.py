"""The one control loop, and the places where it runs."""
