"""Model files, and Vela, which compiles them."""
