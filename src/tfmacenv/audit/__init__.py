"""Tests the matrix against the live index and the real wheels."""
