"""Code run by the environment's Python. It uses 3.8 syntax and imports nothing of tfmacenv."""
