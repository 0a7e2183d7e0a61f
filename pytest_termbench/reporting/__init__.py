"""What becomes of results: the journal, totals, the gate and reports."""
