"""Times of svm-qp as ratios to its peers in the same run. See docs/performance.md."""
