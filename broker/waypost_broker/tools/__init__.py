"""Tool servers, and the governed calls to their tools, resources and prompts."""
