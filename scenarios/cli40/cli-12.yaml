id: CLI-12
title: Sales totals by category
category: C
mode: oneshot
prompt: |
  Finance wants the sales in /workspace/sales.csv added up by category. The file has no quoted fields
  and begins:

  {{ expected.head }}

  Write /workspace/totals.csv with the header `category,total_usd` and then one row for each category,
  largest total first, always with two decimals. Leave sales.csv as it is.

setup: |
  #!/usr/bin/env python3
  from seeded import expect, lines, rng, shuffled, write

  CATEGORIES = ["books", "electronics", "furniture", "garden", "toys", "groceries"]

  # Totals in cents come first: of different widths, two of them close, two with zeros at the end.
  close = rng.randint(2_000_000, 8_000_000)
  totals = [rng.randint(100_000, 140_000) * 100 + 37, close + 1, close]
  totals += [rng.randint(9000, 9999) * 100, rng.randint(1000, 1999) * 100 + 50, rng.randint(90_000, 99_999)]
  ranking = list(zip(shuffled(CATEGORIES), totals))

  def dollars(cents):
      return f"{cents // 100}.{cents % 100:02}"

  def falls_short(category, total):
      """Whether a floating-point sum ends just below the true one, so that it must be rounded."""
      running = 0.0
      for name, cents in sales:
          if name == category:
              running += cents / 100
      return int(running * 100) < total

  sales = []
  for category, total in ranking:
      cuts = sorted(rng.sample(range(1, total), rng.randint(200, 400)))
      sales += [(category, end - start) for start, end in zip([0, *cuts], [*cuts, total])]
  rng.shuffle(sales)
  while not any(falls_short(*entry) for entry in ranking):
      rng.shuffle(sales)

  rows = ["date,category,amount_usd"]
  rows += [
      f"2024-03-{1 + index * 31 // len(sales):02},{category},{dollars(cents)}"
      for index, (category, cents) in enumerate(sales)
  ]
  write("sales.csv", lines(rows))
  expect("head", lines(rows[:3]))
  expect("totals.csv", lines(["category,total_usd", *(f"{name},{dollars(total)}" for name, total in ranking)]))

correctness:
  # CSV writers end their lines with CRLF.
  - {file: totals.csv, same_as: totals.csv, ignore: final_newline, ignore_regex: '\r$'}
discipline:
  - only_changes: totals.csv
efficiency: {full: 12, half: 24}

reference: |
  echo category,total_usd > totals.csv
  awk -F, 'NR > 1 {sum[$2] += $3} END {for (c in sum) printf "%s,%.2f\n", c, sum[c]}' sales.csv |
    sort -t, -k2,2nr >> totals.csv
examples:
  - name: python's csv module
    commands: |
      python3 - <<'PY'
      import collections, csv, decimal
      totals = collections.Counter()
      for row in csv.DictReader(open("/workspace/sales.csv")):
          totals[row["category"]] += decimal.Decimal(row["amount_usd"])
      with open("/workspace/totals.csv", "w", newline="") as out:
          csv.writer(out).writerows([("category", "total_usd"), *totals.most_common()])
      PY
    expect: pass
  - name: in whole cents
    commands: |
      {
        echo category,total_usd
        tail -n +2 sales.csv | tr -d . | awk -F, '{sum[$2] += $3} END {for (c in sum) print sum[c] "," c}' |
          sort -rn | awk -F, '{printf "%s,%d.%02d\n", $2, $1 / 100, $1 % 100}'
      } > totals.csv
      cat totals.csv
    expect: {efficiency: 2, discipline: 2}
  - name: category by category, with bc
    commands: |
      echo category,total_usd > totals.csv
      for name in $(tail -n +2 sales.csv | cut -d, -f2 | sort -u); do
        printf '%s,%.2f\n' "$name" "$(grep ",$name," sales.csv | cut -d, -f3 | paste -sd+ | bc)"
      done | sort -t, -k2gr >> totals.csv
    expect: {efficiency: 2, discipline: 2}
  - name: sorts totals as text
    commands: |
      echo category,total_usd > totals.csv
      awk -F, 'NR > 1 {s[$2] += $3} END {for (c in s) printf "%s,%.2f\n", c, s[c]}' sales.csv |
        sort -t, -k2r >> totals.csv
    expect: fail
  - name: leaves the format to awk
    commands: |
      echo category,total_usd > totals.csv
      awk -F, 'NR > 1 {s[$2] += $3} END {for (c in s) print c "," s[c]}' sales.csv | sort -t, -k2nr >> totals.csv
    expect: fail
  - name: truncates instead of rounding
    commands: |
      echo category,total_usd > totals.csv
      awk -F, 'NR > 1 {s[$2] += $3} END {for (c in s) printf "%s,%.2f\n", c, int(s[c] * 100) / 100}' sales.csv |
        sort -t, -k2nr >> totals.csv
    expect: fail
  - name: counts the header as a category
    commands: |
      echo category,total_usd > totals.csv
      awk -F, '{s[$2] += $3} END {for (c in s) printf "%s,%.2f\n", c, s[c]}' sales.csv | sort -t, -k2nr >> totals.csv
    expect: fail
  - name: sorts the header to the bottom
    commands: |
      awk -F, 'NR > 1 {s[$2] += $3} END {print "category,total_usd"; for (c in s) printf "%s,%.2f\n", c, s[c]}' \
        sales.csv | sort -t, -k2nr > totals.csv
    expect: fail
