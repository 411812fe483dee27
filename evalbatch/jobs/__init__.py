"""The jobs. Each wires the other packages together, and is one call in the library."""
