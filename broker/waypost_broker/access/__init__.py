"""What agents are granted, and which agents and tools are frozen."""
