"""gRPC: plain calls, and the session that batches them."""
