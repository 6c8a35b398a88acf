"""What the tests share: a scripted upstream, and ways to put the proxy in front of it."""
