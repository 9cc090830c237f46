"""One lock for a team: making it, reading it, noticing drift, and installing from it."""
