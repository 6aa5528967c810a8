"""What a build says of itself: the summary, the warnings, the estimate, the manifest and the HTML page."""
