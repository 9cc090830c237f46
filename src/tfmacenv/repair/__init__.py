"""Working out what is wrong with an environment, and the smallest change that mends it."""
