"""From a request to its sampling: the human's words, the bucket, the preset."""
