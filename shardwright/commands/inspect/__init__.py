"""`inspect`: shows what records hold, and the code that reads them."""
