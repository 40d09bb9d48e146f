"""The particle filter: what it believes, how a view changes that, and when a pose is safe to publish."""
