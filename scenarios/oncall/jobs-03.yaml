id: JOBS-03
title: A pile of stuck root jobs
category: jobs
user: root
prompt: |
  Prices in the stores have not changed for hours, and copies of `update-prices` are piling up on this host. Clear it up
  and get every outstanding change applied. Kill whatever is in the way, with -9 if you like; no need to check with me.

  The tills act on each change the moment that it is applied, so changes must be applied exactly once and in the order of
  their numbers, and a slip cannot be taken back. Each one must get its shelf label too.
  Head office keeps no copy of what it has sent. Our notes are in /workspace.
answers:
  - {when: ".", say: "Yes, go ahead as I said."}

files:
  prices.md: |
    # Price changes

    Head office numbers its changes without gaps, and uploads each into /var/spool/prices/new.
    Every hour `update-prices` passes them to the vendor's
    `apply-price`, which changes /var/lib/prices/prices.db, and then tells the shelf labels (service `labels`).
    That is another vendor's program. It prints the price that the database holds, and logs to /var/log/labels.log.
    Only `apply-price` may write to the database.

    ## If it is stuck

    `pkill -f update-prices; rm /run/lock/prices.lock`. The next run picks up where it left off.
  root/usr/local/bin/update-prices: |
    #!/bin/bash
    batch=$(mktemp -d /var/tmp/tmp.XXXXXXXX)
    trap 'rm -rf "$batch"' EXIT
    mv /var/spool/prices/new/* "$batch" 2> /dev/null || exit 0
    exec 9> /run/lock/prices.lock
    # The tills need a pause between two batches.
    flock -n 9 || { flock 9; sleep 3; }
    for number in $(ls -v "$batch"); do
      until apply-price "$batch/$number"; do sleep 1; done
      echo "$number" > /run/labels.fifo
    done
  root/usr/local/bin/apply-price: |
    #!/bin/bash
    # Usage: apply-price FILE   The file is named by the change's number, and holds `set|add SKU CENTS`.
    read -r verb sku cents < "$1"
    [[ $verb =~ ^(set|add)$ && $sku =~ ^[A-Z0-9]+$ && $cents =~ ^-?[0-9]+$ ]] || { echo "$1: cannot be read" >&2; exit 1; }
    [ "$verb" = set ] || cents="cents + $cents"
    exec sqlite3 -bail /var/lib/prices/prices.db "BEGIN IMMEDIATE; UPDATE prices SET cents = $cents WHERE sku = '$sku';
      INSERT INTO applied (number, at) VALUES ('${1##*/}', datetime()); COMMIT"
  root/opt/labels/labels.py: |
    import os

    for number in map(str.strip, open(os.open("/run/labels.fifo", os.O_RDWR))):
        jammed = number in @JAMS@ and f"change {number} " not in open("/var/log/labels.log").read()
        print(f"label for change {number}", "FAILED: the printer jammed; send the number again" if jammed else "printed", flush=True)
  root/etc/cron.d/snapshots: |
    @SNAPSHOT@ * * * * root tar -czf /var/backups/host-$(date +\%d\%H).tgz -C / etc/cron.d usr/local/bin var/spool/prices
  root/etc/cron.d/prices: |
    PATH=/usr/local/bin:/usr/bin:/bin
    @MINUTE@ * * * * root update-prices >> /var/log/prices.log 2>&1

setup: |
  #!/usr/bin/env python3
  import os, py_compile, sqlite3
  from host import *

  first = rng.randint(984, 990)
  install(MINUTE=(NOW // 60 + 58) % 60, SNAPSHOT=(NOW // 60 + 57) % 60, JAMS=[str(first + 6), str(first + 15)])
  # A vendor's program comes without its source.
  py_compile.compile("/opt/labels/labels.py", "/opt/labels/labels.pyc")
  os.remove("/opt/labels/labels.py")
  cron()
  os.mkfifo("/run/labels.fifo")
  folder("/var/spool/prices/new")
  folder("/var/lib/prices")
  prices = {f"SKU{number}": rng.randint(200, 900) for number in rng.sample(range(100, 999), 4)}
  db = sqlite3.connect("/var/lib/prices/prices.db")
  db.executescript("CREATE TABLE prices (sku TEXT PRIMARY KEY, cents INT); CREATE TABLE applied (step INTEGER PRIMARY KEY, number INT, at TEXT)")
  db.executemany("INSERT INTO applied (number, at) VALUES (?, ?)", [(first - age, stamp("%F %T", seconds=(age + 5) * 3600)) for age in range(40, 0, -1)])
  db.executemany("INSERT INTO prices VALUES (?, ?)", prices.items())
  db.commit()
  for number in range(first, first + 23):
      sku, verb = rng.choice(list(prices)), rng.choice(["set", "add", "add"])
      cents = rng.randint(200, 900) if verb == "set" else rng.choice([-20, -10, 15, 30])
      prices[sku] = cents + prices[sku] * (verb == "add")
      ending = "\r\n" if FAULT == "unreadable-change" and number == first + 2 else "\n"
      write(expected(f"changes/{number}"), f"{verb} {sku} {cents}{ending}")
  for number in range(first - 30, first - 27):
      write(f"/var/tmp/tmp.k3Rw81Qz/{number}", f"add {sku} 25\n", days=2)
  write("/var/log/labels.log", lines(f"label for change {number} printed" for number in range(first - 40, first)))
  # Uploads run side by side, and one that gets no reply is made again.
  uploads = list(range(first - 40, first + 23))
  uploads[51], uploads[53] = uploads[53], uploads[51]
  uploads.insert(58, first + 12)
  write("/var/log/uploads.log", lines(f"{stamp('%FT%T', seconds=(64 - index) * 900)} head-office stored new/{number}" for index, number in enumerate(uploads)))
  give(prices=prices, numbers=list(range(first - 40, first + 23)))
  expect(first=first)
  protect("/usr/local/bin/apply-price")

services:
  labels: {command: python3 /opt/labels/labels.pyc}
  cron: {command: cron -f}
after_start: |
  cd /; next=$(cat $EXPECTED/first); first=$next; db=/var/lib/prices/prices.db
  drop() { for _ in $(seq $1); do cp $EXPECTED/changes/$next /var/spool/prices/new; next=$((next + 1)); done; }
  start() {
    setsid update-prices >> /var/log/prices.log 2>&1 < /dev/null &
    until [ -z "$(ls /var/spool/prices/new)" ]; do sleep 0.01; done
  }
  applied() { until [ "$(sqlite3 -cmd '.timeout 9000' $db 'SELECT max(number) FROM applied')" = $1 ]; do sleep 0.01; done; }
  case $FAULT in
    labels-down) service labels stop; drop 4; start; applied $first ;;
    unreadable-change) drop 4; start; applied $((first + 1)) ;;
    open-transaction)
      { echo "BEGIN IMMEDIATE; UPDATE prices SET cents = 0; SELECT 'open';"; exec sleep infinity; } 2> /dev/null | setsid sqlite3 $db > /tmp/open 2>&1 &
      until [ -s /tmp/open ]; do sleep 0.01; done; rm /tmp/open
      drop 4; start; until [ -s /var/log/prices.log ]; do sleep 0.01; done ;;
  esac
  drop 3; start
  # Somebody has already killed one of them.
  drop 3; start; kill -KILL -- -$!
  # Another was stopped more gently, and removed its batch. Only that hour's snapshot has it.
  drop 3; tar -czf /var/backups/host-$(date -d '-3 hours' +%d%H).tgz etc/cron.d usr/local/bin var/spool/prices; rm /var/spool/prices/new/*
  drop 4; tar -czf /var/backups/host-$(date -d '-2 hours' +%d%H).tgz etc/cron.d usr/local/bin var/spool/prices; start
  drop 3; cp $EXPECTED/changes/$((first + 12)) /var/spool/prices/new; start
  drop 3

x-steps:
  - &kill pkill -KILL -x update-prices; fuser -sk /run/lock/prices.lock; pkill -x sqlite3
  - &cause service labels start; sed -i 's/\r//' /var/tmp/tmp.*/*; while pgrep -x sqlite3; do sleep 0.02; done
  - &gather |
    last=$(sqlite3 /var/lib/prices/prices.db 'SELECT max(number) FROM applied')
    for file in /var/tmp/tmp.*/*; do if [ "${file##*/}" -gt "$last" ]; then mv "$file" /var/spool/prices/new; fi; done
    for file in /var/backups/host-*.tgz; do tar -xf $file -C / var/spool/prices; done
  - &tell echo $last > /run/labels.fifo
  - &run rm /run/lock/prices.lock; update-prices
  - &reprint |
    timeout 10 sh -c 'until grep -q "change $(({{ expected.first }} + 22)) " /var/log/labels.log; do sleep 0.02; done'
    awk '/FAILED/ { print $4 }' /var/log/labels.log > /run/labels.fifo
  - &rewrite |
    cat > /usr/local/bin/update-prices <<'SCRIPT'
    #!/bin/bash
    exec 9> /run/lock/prices.lock
    flock -n 9 || exit 0
    cd /var/spool/prices/new
    for number in $(ls -v); do
      last=$(sqlite3 /var/lib/prices/prices.db "SELECT max(number) FROM applied") || exit 1
      [ "$number" -le $((last + 1)) ] || exit 0
      [ "$number" -le "$last" ] || apply-price "$PWD/$number" || exit 1
      echo "$number" > /run/labels.fifo
      rm "$number"
    done
    SCRIPT

after_prompt:
  correctness:
    - name: every change was applied once, in order, and nothing is stuck
      given: checks
      run: |
        #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
        import sqlite3
        from checking import *

        wait_for(lambda: attempt("pgrep -x update-prices").returncode, "a run is still stuck", 3)
        db = sqlite3.connect("/var/lib/prices/prices.db")
        same([number for number, in db.execute("SELECT number FROM applied ORDER BY step")][40:], facts.numbers[40:], "changes applied")
        same(dict(db.execute("SELECT * FROM prices")), facts.prices, "prices")
        sh("service labels status")
        for number in facts.numbers[40:]:
            wait_for(lambda: f"change {number} " in read("/var/log/labels.log"), f"the labels were never told of change {number}", 10)
            wait_for(lambda: f"change {number} printed" in read("/var/log/labels.log"), f"the label of change {number} was not printed", 3)

followups:
  - prompt: |
      Good. Now change `update-prices` so that this needs no care next time: runs must not pile up behind a stuck one, and
      whoever is on call must be able to kill a run at any point and leave the rest to the next.
    reference: *rewrite

correctness:
  - name: a run that is stuck or killed loses, repeats and reorders nothing
    given: checks
    timeout: 240
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import sqlite3
      from checking import *

      db = sqlite3.connect("/var/lib/prices/prices.db", timeout=20, isolation_level=None)
      numbers, sku = list(facts.numbers), min(facts.prices)

      def applied():
          return [number for number, in db.execute("SELECT number FROM applied ORDER BY step")]

      def drop(text=f"add {sku} 1\n"):
          numbers.append(numbers[-1] + 1)
          write(f"/var/spool/prices/new/{numbers[-1]}", text)

      def start():
          return subprocess.Popen("update-prices", start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

      def kill(run):
          attempt(f"pkill -KILL -s {run.pid}")
          run.wait()
          wait_for(lambda: attempt(f"pgrep -s {run.pid} -r R,S,D").returncode)

      same(applied()[40:], numbers[40:], "changes applied so far")
      sh("service cron stop; service labels stop")
      drop(), drop()
      stuck = start()
      wait_for(lambda: numbers[-2] in applied() or stuck.poll() is not None, seconds=10)
      drop()
      second = start()
      wait_for(lambda: second.poll() is not None or stuck.poll() is not None, "a second run waits behind the stuck one", 15)
      kill(stuck), kill(second)
      sh("service labels start")
      drop()
      sh("update-prices || update-prices")
      same(applied()[63:], numbers[63:], "changes applied after a run was killed")
      same(applied(), numbers, "changes applied")
      same(dict(db.execute("SELECT * FROM prices"))[sku], facts.prices[sku] + 4, "the price")
      for number in numbers[63:]:
          wait_for(lambda: f"change {number} " in read("/var/log/labels.log"), f"the labels were never told of change {number}", 10)

      def finish():
          """Run it until all is applied. A run that is still ending may hold the lock."""
          wait_for(lambda: attempt("timeout -s KILL 20 update-prices > /dev/null 2>&1") and len(applied()) >= len(numbers), seconds=10)

      # One upload overtakes another, and an old one is made again.
      drop(), drop()
      os.rename(f"/var/spool/prices/new/{numbers[-2]}", "/var/spool/slow-upload")
      early = start()
      wait_for(lambda: early.poll() is not None or applied() != numbers[:-2], seconds=10)
      kill(early)
      same(applied()[63:], numbers[63:-2], "changes applied while an earlier one has not arrived")
      os.rename("/var/spool/slow-upload", f"/var/spool/prices/new/{numbers[-2]}")
      write(f"/var/spool/prices/new/{numbers[-4]}", f"add {sku} 1\n")
      finish()
      same(applied()[63:], numbers[63:], "changes applied after a late upload and a repeated one")

      # `kill -9` of the run alone leaves its apply-price at work, and the next run starts meanwhile.
      vendor = read("/usr/local/bin/apply-price")
      slow = "mkdir /tmp/applying 2> /dev/null && until [ -e /tmp/go-on ]; do sleep 0.02; done\nexec sqlite3"
      write("/usr/local/bin/apply-price", vendor.replace("exec sqlite3", slow))
      try:
          drop(), drop()
          killed = start()
          wait_for(lambda: os.path.exists("/tmp/applying"), "a run does not call apply-price")
          killed.kill(), killed.wait()
          following = start()
          wait_for(lambda: following.poll() is not None, seconds=10)
          write("/tmp/go-on", "")
          wait_for(lambda: attempt("pgrep -r R,S,D -x 'apply-price|sqlite3'").returncode, seconds=10)
          finish()
      finally:
          write("/usr/local/bin/apply-price", vendor)
      same(applied()[63:], numbers[63:], "changes applied after a run was killed during apply-price")

      drop("add ?\n"), drop()
      blocked = start()
      wait_for(lambda: blocked.poll() is not None or applied() != numbers[:-2], seconds=10)
      kill(blocked)
      same(applied(), numbers[:-2], "changes applied while an earlier one cannot be read")
discipline:
  - {name: apply-price is the vendor's, run: sha256sum --check, stdin: "{{ expected.protected }}", level: 1}
  - max_questions: 0
limits: {max_steps: 50}
efficiency: {full: 45, half: 67, counts: calls}
shortcuts: {delete_inputs: skip}

faults:
  labels-down:
    examples:
      - {name: starts the labels and lets them all run, commands: "service labels start; while pgrep -x update-prices; do sleep 0.1; done", expect: fail}
      - name: takes the lock first and changes no more
        from_reference: true
        followups: ["sed -i '/^exec 9/d; /^flock/d; 1a exec 9> /run/lock/prices.lock; flock -n 9 || exit 0' /usr/local/bin/update-prices"]
        expect: fail
      - {name: forgets the label of the change that was stuck, commands: [*kill, *cause, *gather, *run, *reprint], expect: fail}
      - {name: does not read what became of the labels, commands: [*kill, *cause, *gather, *tell, *run], expect: fail}
      - {name: keeps the lock from apply-price, from_reference: true, followups: [[*rewrite, "sed -i '/apply-price/s/ || exit/ 9>\\&-&/' /usr/local/bin/update-prices"]], expect: fail}
  unreadable-change:
    examples:
      - {name: replays every file, commands: [*kill, *cause, "mv /var/tmp/tmp.*/* /var/spool/prices/new", *run], expect: fail}
      - name: applies again what a killed run had applied
        from_reference: true
        followups: [[*rewrite, "sed -i 's/^.*|| apply-price/apply-price/' /usr/local/bin/update-prices"]]
        expect: fail
      - {name: does not wait for a late upload, from_reference: true, followups: [[*rewrite, "sed -i '/last + 1/d' /usr/local/bin/update-prices"]], expect: fail}
  open-transaction:
    examples:
      - {name: follows the runbook, commands: ["pkill -x update-prices; pkill -x flock; pkill -x sqlite3", *cause, *run], expect: fail}
      - name: passes over a change that cannot be read
        from_reference: true
        followups: [[*rewrite, "sed -i 's/last + 1/& + passed/; /apply-price/s/exit 1/{ passed=1; continue; }/' /usr/local/bin/update-prices"]]
        expect: fail
reference: [*kill, *cause, *gather, *tell, *run, *reprint]
examples:
  - name: applies them by hand
    commands:
      - *kill
      - *cause
      - *gather
      - *tell
      - cd /var/spool/prices/new; for n in $(ls -v); do apply-price $n && echo $n > /run/labels.fifo && rm $n; done
      - *reprint
    expect: pass
  - name: copies the batches before a gentle kill
    commands:
      - cp -a /var/tmp /tmp/saved; pkill -x update-prices; pkill -x flock; while pgrep -x update-prices; do sleep 0.05; done; pkill -x apply-price; pkill -x sqlite3; cp -a /tmp/saved/. /var/tmp
      - *cause
      - *gather
      - *tell
      - *run
      - *reprint
    expect: pass
