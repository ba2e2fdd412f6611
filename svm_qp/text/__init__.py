"""Tables, progress bars, and the axes that pictures share."""
