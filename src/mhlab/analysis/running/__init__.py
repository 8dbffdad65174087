"""A run's chains from their starts to the verdict, and how long they run."""
