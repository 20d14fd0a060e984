"""Training signals of the joint stage, one class each."""
