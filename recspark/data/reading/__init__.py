"""From a file, a table or a DataFrame to rows of user, item, rating and time."""
