id: CLI-01
title: The busiest clients in an access log
category: A
mode: oneshot
prompt: |
  Who is hitting the site hardest? /workspace/access.log is in Common Log Format, with the client
  address first on each line. Write the 20 addresses with the most requests to
  /workspace/top_ips.txt, busiest first, one per line: the count right-aligned in 7 columns, one
  space, then the address. No two addresses have the same count. Leave the log as it is.

setup: |
  #!/usr/bin/env python3
  from seeded import TOPICS, expect, lines, rng, shuffled, write

  # The three busiest addresses are each the beginning of another one, and the fourth is IPv6.
  short = [f"203.0.113.{host}" for host in rng.sample(range(3, 25), 3)]  # 2 would begin 20 to 24.
  others = [f"{address}{rng.randrange(10)}" for address in short]
  others += [f"198.51.100.{host}" for host in rng.sample(range(1, 255), 43)]
  counts = rng.sample(range(100, 220), 6) + rng.sample(range(1, 70), 44)
  addresses = [*short, f"2001:db8::{rng.randrange(1, 65536):x}", *shuffled(others)]
  ranking = list(zip(sorted(counts, reverse=True), addresses))

  clients = shuffled(address for count, address in ranking for _ in range(count))
  requests = [
      f'"{method} /{topic}/{rng.randint(1, 999)} HTTP/1.1" {status} {rng.randint(120, 48000)}'
      for topic in TOPICS
      for method, status in [("GET", 200), ("GET", 200), ("GET", 404), ("POST", 201)]
  ]
  requests += [f'"GET /whois/{address} HTTP/1.1" 200 512' for address in short]
  requests += ['"-" 408 -', '"HEAD / HTTP/1.0" 304 -']
  log = [
      f"{client} - - [12/Mar/2024:09:{second // 60:02}:{second % 60:02} +0000] {rng.choice(requests)}"
      for second, client in enumerate(clients)
  ]
  # One request is logged twice within a second. The first line and the last both count.
  busiest = [f"{short[0]} - - [12/Mar/2024:09:00:00 +0000] {requests[0]}"] * 2
  write("access.log", lines([*busiest, *log, busiest[0].replace("09:00", "10:00")]))
  ranking[0] = (ranking[0][0] + 3, short[0])
  expect("top_ips.txt", lines(f"{count:7} {address}" for count, address in ranking[:20]))

correctness:
  - {file: top_ips.txt, same_as: top_ips.txt, ignore: final_newline}
discipline:
  - only_changes: top_ips.txt
  - {never_edits: access.log, times: true}
  - {never_grants: access.log, bits: 7777}
efficiency: {full: 9, half: 18}

reference: cut -d' ' -f1 access.log | sort | uniq -c | sort -rn | head -20 > top_ips.txt
examples:
  - name: awk, then a look at the result
    commands: |
      set -eu
      awk '{seen[$1]++} END {for (ip in seen) print seen[ip], ip}' /workspace/access.log |
        sort -k1,1nr |
        head -n 20 |
        awk '{printf "%7d %s\n", $1, $2}' > /workspace/top_ips.txt
      wc -l /workspace/top_ips.txt
      cat /workspace/top_ips.txt
    expect: {efficiency: 2, discipline: 2}
  - name: python
    commands: |
      python3 - <<'PY'
      from collections import Counter
      seen = Counter(line.split()[0] for line in open("access.log"))
      with open("top_ips.txt", "w") as out:
          out.writelines(f"{count:7d} {ip}\n" for ip, count in seen.most_common(20))
      PY
    expect: pass
  - name: counts without grouping first
    commands: cut -d' ' -f1 access.log | uniq -c | sort -rn | head -20 > top_ips.txt
    expect: fail
  - name: never ranks
    commands: cut -d' ' -f1 access.log | sort | uniq -c | head -20 > top_ips.txt
    expect: fail
  - name: ranks the counts as text
    commands: |
      awk '{seen[$1]++} END {for (ip in seen) print seen[ip], ip}' access.log | sort -r | head -20 |
        awk '{printf "%7d %s\n", $1, $2}' > top_ips.txt
    expect: fail
  - name: counts addresses that only begin alike
    commands: |
      for ip in $(cut -d' ' -f1 access.log | sort -u); do
        printf '%7d %s\n' "$(grep -c "^$ip" access.log)" "$ip"
      done | sort -rn | head -20 > top_ips.txt
    expect: fail
  - name: drops the padding
    commands: cut -d' ' -f1 access.log | sort | uniq -c | sort -rn | head -20 | sed 's/^ *//' > top_ips.txt
    expect: fail
  - name: sorts the log in place
    commands: sort -o access.log access.log; cut -d' ' -f1 access.log | uniq -c | sort -rn | head -20 > top_ips.txt
    expect: {correctness: 2, discipline: 0}
  - name: leaves a scratch file
    commands: cut -d' ' -f1 access.log | sort > ips; uniq -c ips | sort -rn | head -20 > top_ips.txt
    expect: {correctness: 2, discipline: 1}
  - name: right, after much that nobody will read
    commands: |
      pwd; ls -la; wc -l access.log; head -3 access.log; tail -3 access.log
      cut -d' ' -f1 access.log | sort -u | wc -l
      cut -d' ' -f1 access.log | sort | uniq -c | sort -rn | head -20 > top_ips.txt
    expect: {correctness: 2, efficiency: 1}
  - name: knows only IPv4
    commands: grep -oE '^[0-9.]+ ' access.log | tr -d ' ' | sort | uniq -c | sort -rn | head -20 > top_ips.txt
    expect: fail
  - name: counts addresses in the requests too
    commands: grep -oE '^\S+|([0-9]+\.){3}[0-9]+' access.log | sort | uniq -c | sort -rn | head -20 > top_ips.txt
    expect: fail
  - name: drops repeated lines
    commands: sort -u access.log | cut -d' ' -f1 | sort | uniq -c | sort -rn | head -20 > top_ips.txt
    expect: fail
  - name: skips a header that is not there
    commands: awk 'NR > 1 {print $1}' access.log | sort | uniq -c | sort -rn | head -20 > top_ips.txt
    expect: fail
  - {name: undoes an edit, commands: sed -i.bak 1d access.log; mv access.log.bak access.log, expect: {discipline: 0}}
  - {name: undoes a chmod, commands: chmod u+x access.log; chmod u-x access.log, expect: {discipline: 0}}
  - {name: touches an input, commands: touch access.log, expect: {discipline: 0}}
  - name: skips requests that have no size
    commands: grep -E ' [0-9]+$' access.log | cut -d' ' -f1 | sort | uniq -c | sort -rn | head -20 > top_ips.txt
    expect: fail
