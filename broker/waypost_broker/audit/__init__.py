"""The audit trail: signed checkpoints of the event log, its verification, search, export and retention."""
