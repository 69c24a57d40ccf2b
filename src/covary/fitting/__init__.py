"""Learning hyperparameters from data, judging the result, and keeping it."""
