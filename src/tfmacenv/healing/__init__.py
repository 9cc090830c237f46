"""Finding the smallest change after which the user's packages import."""
