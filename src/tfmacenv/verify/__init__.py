"""Tests an environment by running TensorFlow in it, and installs guards when they help."""
