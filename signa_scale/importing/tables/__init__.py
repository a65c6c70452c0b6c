"""Users' edge and node tables, read through DuckDB in bounded memory."""
