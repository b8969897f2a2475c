"""Organisations that share a broker, and their quotas."""
