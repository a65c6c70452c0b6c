# Every key at its default, whatever the graph. A file with `base: defaults` starts from here.
{}
