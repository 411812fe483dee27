"""The jobs. Each wires the other rooms together, and is one call in the library."""
