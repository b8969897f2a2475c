"""What needs a person: held tasks, their exact terms, and the inbox."""
