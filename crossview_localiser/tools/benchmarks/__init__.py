"""What `crossview bench` measures, all of it on the simulator."""
