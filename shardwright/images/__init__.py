"""Checking, decoding, resizing, augmenting and encoding one image."""
