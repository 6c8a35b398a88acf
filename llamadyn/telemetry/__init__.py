"""What happened, as events, and the logs and metrics that are made from them."""
