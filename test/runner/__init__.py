"""The test runner. docs/internals/testing.md describes its use."""
