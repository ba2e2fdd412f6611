"""The active-set finish: from an approximate answer to the exact support and near machine precision."""
