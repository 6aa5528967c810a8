"""Any records in; sized, verified, resumable shards out. It knows nothing of images."""
