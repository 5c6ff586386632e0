"""A folder for each kind of bus: its codec (no I/O), registers, driver and virtual device."""
