"""Distances from the truth, for a token and for a whole text."""
