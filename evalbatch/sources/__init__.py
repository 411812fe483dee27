"""Files and log formats to frames, with every record accounted for."""
