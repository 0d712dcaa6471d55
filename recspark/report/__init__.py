"""One page that shows a run. It is made from the tables alone."""
