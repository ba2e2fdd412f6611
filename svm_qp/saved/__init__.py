"""What `load` returns: a model that predicts from a saved file's contents, and verifies them on the training data."""
