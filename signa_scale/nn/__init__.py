"""The encoder, the projector and the loss. Nothing here touches a file."""
