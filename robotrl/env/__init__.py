"""One step over a batch of robots, and the record of a trial."""
