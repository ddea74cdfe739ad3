"""Judging the user's function: what the caller's process does."""
