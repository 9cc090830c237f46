"""Running the installers: uv, pip and virtualenv, with the user's index settings."""
