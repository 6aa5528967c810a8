"""What people see: the summary, the sample grid and report.html."""
