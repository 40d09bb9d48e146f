"""The method of Viswanathan et al.: one descriptor for the whole view laid flat, against a grid of them."""
