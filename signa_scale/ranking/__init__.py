"""Finding each node's best matches among all candidates: by cosine, or as likely links."""
