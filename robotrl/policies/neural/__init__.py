"""Networks as policies. They run in NumPy, so using one needs no neural library."""
