"""Starts the probes and judges what they measure; installs guards; watches a user's job."""
