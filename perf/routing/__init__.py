"""How well search and routing find the skill that a sentence asks for."""
