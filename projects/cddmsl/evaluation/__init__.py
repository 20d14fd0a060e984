"""Average precision per test domain."""
