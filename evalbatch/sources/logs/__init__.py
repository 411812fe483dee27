"""Provider and tracing exports. `reader` gives the table; an envelope wraps a body, which holds content."""
