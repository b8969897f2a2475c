"""The HTTP/JSON face of the API, made from the protos' annotations."""
