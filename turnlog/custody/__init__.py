"""What an operator does to a store as a whole: erase, hold, collect and back up."""
