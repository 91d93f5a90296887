"""The graph and loop dialects, and the module that holds them."""
