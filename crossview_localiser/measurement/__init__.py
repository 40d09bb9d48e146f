"""How well each pose explains a view, as a log-likelihood against chance."""
