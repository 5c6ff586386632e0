"""The rules of games, for many positions at once. Tasks, policies and searchers share them."""
