"""Reading sentences with labelled spans."""
