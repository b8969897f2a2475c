"""What calls return. Each field is the proto field of the same name, as a Python value."""
