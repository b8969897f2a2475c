"""`waypost doctor`, which looks for what commonly goes wrong and changes nothing."""
