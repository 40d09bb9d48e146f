"""Bird's-eye matching (Viswanathan et al.): the ground as seen from above, against the aerial image."""
