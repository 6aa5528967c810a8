"""Boxes, masks, keypoints and captions, as their tools export them: one file for each format."""
