"""The track in hindsight: every frame placed by the fixes before it and after it."""
