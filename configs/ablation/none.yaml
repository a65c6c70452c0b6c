# Table 7's first row: nothing removed.
{}
