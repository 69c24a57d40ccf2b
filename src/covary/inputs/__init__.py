"""Users' points, values and labels, each read in one place."""
