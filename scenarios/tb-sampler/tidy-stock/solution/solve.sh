#!/bin/bash
python3 - << 'PYTHON'
import collections, csv, json, os, pathlib

totals = collections.Counter()
for row in csv.DictReader(open(os.environ["STOCK_FILE"])):
    totals[row["part"].strip().lower()] += int(row["quantity"])
pathlib.Path("/app/totals.json").write_text(json.dumps(totals))
pathlib.Path("/app/reorder.txt").write_text("".join(f"{part}\n" for part in sorted(totals) if totals[part] < 10))
PYTHON
