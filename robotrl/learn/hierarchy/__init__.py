"""From demonstrations to skills, from skills to symbols, and from symbols to plans."""
