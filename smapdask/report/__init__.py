"""The result for people: tables, and a page that needs nothing beside it."""
