"""Search for skills, and the routing of tasks that name no agent."""
