"""Points for a stated problem and its derived dual: proposing, completing, repairing and finishing them."""
