"""The generated stubs of the `waypost.v1` API. `make protos` rewrites the rest of this package."""
