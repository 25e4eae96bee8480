"""A model in production: the server and the export."""
