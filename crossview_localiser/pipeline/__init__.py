"""The parts that the settings ask for, and what runs them: a whole drive, a bag or one view."""
