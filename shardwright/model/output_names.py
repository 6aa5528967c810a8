"""The names that a build gives to what it leaves in OUTPUT."""

MANIFEST, REJECTS, REPORT, STAGING = "manifest.json", "rejects.jsonl", "report.html", ".shardwright"
HISTORY = "index/history.jsonl"
