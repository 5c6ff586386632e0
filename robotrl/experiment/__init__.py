"""From a config to objects. The only package that picks a backend."""
