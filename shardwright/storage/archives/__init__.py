"""Zip and tar files, read in place and seen as folders. No member is ever written under its own name."""
