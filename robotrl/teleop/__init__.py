"""Drive a steerable policy: from a page, a program or a script."""
