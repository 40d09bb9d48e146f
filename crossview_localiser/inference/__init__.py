"""Model folders and the runtimes that execute them."""
