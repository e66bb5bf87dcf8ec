"""One model call as it was sent, its reply, and the way from any reference to it."""
