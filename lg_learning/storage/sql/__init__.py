"""The database, its tables, and the rows of each. One code path serves SQLite and Postgres."""
