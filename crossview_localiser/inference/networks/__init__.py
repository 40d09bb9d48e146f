"""The networks as torch modules, for training and for the torch runtime."""
