"""From a user's folders to a config: the data, the hardware, the recipe and the schedule."""
