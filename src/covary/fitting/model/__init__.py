"""What is fitted: the data, the free hyperparameters, and the objective in them."""
