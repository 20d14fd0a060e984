"""The report: `building` and `writing` make the tables across runs, and `page` makes the HTML page."""
