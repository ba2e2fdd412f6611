"""Arrays, accurate sums and bounds on rounding. Nothing here knows of SVMs."""
