"""What buses of chained servos with registers share."""
