"""From a position in the stream of anchors to one step's nodes, weights and features."""
