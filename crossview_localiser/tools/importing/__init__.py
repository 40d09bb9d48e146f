"""Video and motion capture into a bag and its truth."""
