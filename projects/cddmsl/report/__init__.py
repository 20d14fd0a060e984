"""Tables across runs: `results` reads scores, `building` arranges them and `writing` renders the tables."""
