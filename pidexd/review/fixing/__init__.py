"""Have a lane mend a review's findings in private, and check that it did."""
