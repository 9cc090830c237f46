"""Reads this machine: its hardware, memory, GPU, Pythons and settings."""
