"""Drop-in layers with the parameters and results of the stock ones."""
