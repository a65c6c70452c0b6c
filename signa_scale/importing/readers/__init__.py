"""One reader for each publisher's layout."""
