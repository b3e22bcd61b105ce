"""`atomcore check`: short real trainings, compared bit by bit."""
