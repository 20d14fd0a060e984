"""One folder for each family of detectors, with the readers of its published weights."""
