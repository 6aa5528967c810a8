"""`audit`: near duplicates, useless pictures and channel statistics, in the order that its modules are used.

records, looks and signature (one picture); scan (one file); candidates and pairs (the search); groups and findings.
"""
