"""One `Table` implementation for each table library."""
