"""Neural networks, on points and on grids."""
