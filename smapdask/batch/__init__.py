"""`smapdask run`: segments every new scan of a series, and keeps one table of fractions."""
