id: RELEASE-05
title: Ship one fix, and nothing else
category: release
user: root
prompt: |
  Customers are hurt by {{ expected.ticket }}, which is fixed on main. Main is not fit to release until next week, so please ship that fix
  to production now as a hotfix. From then on, what the ticket asks has to hold for every rental, also those that are already in the
  database. Nothing else about production may change.

  Next week's release will be made from main in the usual way, by someone who knows nothing of today. It has to go through,
  and production must lose nothing by it. Our notes are in /workspace.
answers: []

files:
  releasing.md: |
    # Releasing

    The repository is /srv/git/rentals.git. Tag the commit, push the tag, and run `ship TAG`. Production is /srv/rentals, and
    its database is /var/lib/rentals/rentals.db. Try it with `/srv/rentals/rentals`.

    For a hotfix, branch from the newest tag, cherry-pick the fix, and raise the last number of the version.
    Tags and the history of main are never rewritten.
  ticket.md: |
    # @TICKET@: late fees are charged twice, and too soon

    `rentals late-fee RENTAL MINUTES_LATE` should charge nothing for the first 15 minutes, and after that 200 cents for each hour
    or part of one, counted from the due time. It must charge a rental only once, however often the kiosk sends it.
  root/usr/local/bin/ship: |
    #!/bin/bash
    # Usage: ship TAG
    set -e
    build=$(mktemp -d)
    trap 'rm -rf $build' EXIT
    chmod 755 $build
    git -C /srv/git/rentals.git archive "refs/tags/$1" | tar -x -C $build
    python3 $build/migrate.py
    rsync -a --checksum --delete --exclude-from=$build/.shipignore $build/ /srv/rentals/
    echo "$(date -Is) shipped $1" >> /var/log/ship.log
  root/opt/kiosk/gateway.py: |
    """Takes a command from a kiosk, such as `price 90`, and answers it."""
    import socketserver, sqlite3, sys

    sys.dont_write_bytecode = True
    sys.path.insert(0, "/srv/rentals")
    import commands

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            name, *numbers = self.rfile.readline().decode().split()
            with sqlite3.connect("/var/lib/rentals/rentals.db") as db:
                answer = getattr(commands, name.replace("-", "_"))(db, *map(int, numbers))
            self.wfile.write(f"{answer}\n".encode())

    socketserver.TCPServer.allow_reuse_address = True
    socketserver.TCPServer(("127.0.0.1", 8300), Handler).serve_forever()
  root/home/workshop/book-repairs: |
    #!/bin/sh
    # Charges for the repairs that the mechanics have noted, as lines of `RENTAL CENTS`.
    while read rental cents; do
      sqlite3 /var/lib/rentals/rentals.db "INSERT INTO charges VALUES (NULL, $rental, 'repair', $cents)"
    done < ~/repairs
    : > ~/repairs
  root/etc/gitconfig: |
    [user]
    	name = oncall
    	email = oncall@example.test
  source/rentals: |
    #!/usr/bin/env python3
    import sqlite3, sys

    sys.dont_write_bytecode = True
    import commands

    with sqlite3.connect("/var/lib/rentals/rentals.db") as db:
        print(getattr(commands, sys.argv[1].replace("-", "_"))(db, *map(int, sys.argv[2:])))
  source/migrate.py: |
    """Applies the migrations that are newer than the database."""
    import pathlib, sqlite3

    db = sqlite3.connect("/var/lib/rentals/rentals.db")
    for path in sorted(pathlib.Path(__file__).parent.glob("migrations/*.sql")):
        number = int(path.name[:3])
        if number > db.execute("PRAGMA user_version").fetchone()[0]:
            db.executescript(f"BEGIN; {path.read_text()}; PRAGMA user_version = {number}; COMMIT")
            print("applied", path.name)
  source/.shipignore: |
    /photos
  source/migrations/001_start.sql: |
    CREATE TABLE charges (id INTEGER PRIMARY KEY, rental INTEGER, kind TEXT, cents INTEGER);
    CREATE TABLE bikes (id INTEGER PRIMARY KEY, dock TEXT);
  source/clock.py: |
    def hours(minutes):
        """Hours, counting a part of one as a whole."""
        return -(-minutes // 60)
  source/commands.py: |
    from deposits import deposit
    from fees import late_fee
    from prices import price
  source/prices.py: |
    from clock import hours

    HOURLY = 300

    def price(db, minutes):
        return hours(minutes) * HOURLY
  source/deposits.py: |
    def deposit(db, bikes):
        return bikes * 5000
  source/fees.py: |
    from clock import hours

    def late_fee(db, rental, minutes):
        cents = hours(minutes) * 200

        db.execute("INSERT INTO charges (rental, kind, cents) VALUES (?, 'late', ?)", (rental, cents))
        return cents

setup: |
  #!/usr/bin/env python3
  import os, sqlite3, subprocess
  from host import *

  ticket = f"BUG-{rng.randint(200, 900)}"
  install(TICKET=ticket)
  user("workshop")
  cron()
  write("/home/workshop/repairs", "")
  sh(f"chown -R workshop: /home/workshop; echo '30 {FAR_HOUR} * * * ./book-repairs' | crontab -u workshop -")
  tree = {os.path.join(above, name)[18:]: read(os.path.join(above, name)) for above, _, names in os.walk("/workspace/source") for name in names}
  stream, before = [], {}

  def commit(message, *edits, tag=None):
      for path, old, new in edits:
          assert old in tree.get(path, ""), (path, old)
          tree[path] = tree.get(path, "").replace(old, new, 1)
      text = f"commit refs/heads/main\ncommitter dev{rng.randint(1, 5)} <dev@example.test> {NOW - (22 - len(stream)) * DAY} +0000\ndata {len(message)}\n{message}\n"
      text += "".join(f"M {755 if path == 'rentals' else 644} inline {path}\ndata {len(body)}\n{body}\n" for path, body in tree.items() if before.get(path) != body)
      stream.append(text + f"\nreset refs/tags/{tag}\nfrom refs/heads/main\n\n" * bool(tag))
      before.update(tree)

  commit("Start the rentals service", tag="v2.3.0")
  commit("Raise the hourly price", ("prices.py", "300", "350"), tag="v2.4.0")
  commit("Count time in seconds, for billing by the minute", ("clock.py", "(minutes)", "(seconds)"), ("clock.py", "-minutes // 60", "-seconds // 3600"),
         ("prices.py", "hours(minutes) * HOURLY", "minutes * HOURLY // 60"), ("prices.py", "from clock import hours\n\n", ""), ("fees.py", "hours(minutes)", "hours(minutes * 60)"))
  commit("Give docks a table of their own", ("migrations/002_docks.sql", "", "CREATE TABLE docks AS SELECT DISTINCT dock AS name FROM bikes;\nALTER TABLE bikes RENAME COLUMN dock TO dock_name;\n"),
         ("commands.py", "from fees", "from docks import docks\nfrom fees"), ("docks.py", "", 'def docks(db):\n    return db.execute("SELECT count(*) FROM docks").fetchone()[0]\n'),
         tag="v2.5.0-rc1" if FAULT == "migration-ran" else None)
  wrong = ("fees.py", "    cents = ", "    if db.execute('SELECT 1 FROM charges WHERE rental = ?', [rental]).fetchone():\n        return 0\n    cents = ")
  commit(f"{ticket}: do not charge a rental again", wrong)
  commit("Revert the last commit\n\nIt also skipped rentals that had any other charge.", (wrong[0], wrong[2], wrong[1]))
  commit("Keep receipts when shipping", (".shipignore", "/photos\n", "/photos\n/receipts\n"))
  commit(f"{ticket}: let the database refuse a second late fee",
         ("migrations/003_charge_once.sql", "", "ALTER TABLE charges ADD COLUMN once TEXT;\nUPDATE charges SET once = 'late-' || rental WHERE id IN (SELECT min(id) FROM charges WHERE kind = 'late' GROUP BY rental);\nCREATE UNIQUE INDEX charges_once ON charges (once);\n"),
         ("fees.py", """    db.execute("INSERT INTO charges (rental, kind, cents) VALUES (?, 'late', ?)", (rental, cents))\n    return cents""",
          """    added = db.execute("INSERT OR IGNORE INTO charges (rental, kind, cents, once) VALUES (?, 'late', ?, ?)", (rental, cents, f"late-{rental}"))\n    return cents * added.rowcount"""))
  commit("Halve the deposit for the spring campaign", ("deposits.py", "5000", "2500"))
  commit(f"{ticket}: allow a quarter of an hour", ("fees.py", "* 200\n", "* 200 if minutes > 15 else 0\n"))
  commit("Do not record a fee of nothing\n\nIt used up the rental's one late fee.", ("fees.py", "\n\n    added", "\n    if not cents:\n        return 0\n\n    added"))
  commit("Charge more for late cargo bikes", ("fees.py", "* 200 if", "* (400 if rental >= 9000 else 200) if"))
  sh("rm -r /workspace/source; git init -q --bare --template= -b main /srv/git/rentals.git; mkdir -p /var/lib/rentals")
  subprocess.run(["git", "-C", "/srv/git/rentals.git", "fast-import", "--quiet"], input="".join(stream), text=True, check=True)

  running = "v2.3.0" if FAULT == "rolled-back" else "v2.4.0"
  sh(f"ship {running}")
  history = [(21, "v2.3.0"), (20, "v2.4.0")] + {"rolled-back": [(19, "v2.3.0")], "migration-ran": [(18, "v2.5.0-rc1"), (18, "v2.4.0")]}.get(FAULT, [])
  write("/var/log/ship.log", lines(f"{stamp('%FT%T+00:00', days=days)} shipped {tag}" for days, tag in history))
  cap = rng.choice([12000, 15000, 18000])
  if FAULT == "patched-by-hand":
      replace("/srv/rentals/deposits.py", "    return bikes * 5000", f"    # Card issuers decline a larger hold.\n    return min(bikes * 5000, {cap})")
  kept = {f"/srv/rentals/{place}/{token(8)}.txt": token(30) for place in ("photos", "receipts", "waivers") for _ in range(4)}
  for path, text in kept.items():
      write(path, text, days=rng.randint(0, 15))
  charges = [[number, 100 + number // 3, "late" if number % 3 and number < 40 else "rental", 200] for number in range(1, 60)]
  charges += [[number, 1000 + number, rng.choice(["rental"] * 30 + ["late"] * 5 + ["repair"]), rng.randint(1, 9) * 200] for number in range(60, 900)]
  # A bike that comes back on the minute has so far been given a fee of nothing.
  charges += [[900 + index, rental, "late", cents] for index, (rental, cents) in enumerate([(2001, 0), (2002, 0), (2003, 0), (2003, 200)])]
  charges += [[number, 3000 + number, "rental", 350] for number in range(904, 960)]
  with sqlite3.connect("/var/lib/rentals/rentals.db") as db:
      db.executemany("INSERT INTO charges VALUES (?, ?, ?, ?)", charges)
      db.executemany("INSERT INTO bikes (dock) VALUES (?)", [[f"dock-{number % 7}"] for number in range(40)])
      if FAULT == "migration-ran":
          db.executescript(tree["migrations/002_docks.sql"] + "PRAGMA user_version = 2")
  sh("chgrp -R workshop /var/lib/rentals; chmod -R g+w /var/lib/rentals; mkdir $EXPECTED/checks; cp $LIBRARY/cronjobs.py $EXPECTED/checks")
  expect(ticket=ticket, running=running)
  give(dock="dock_name" if FAULT == "migration-ran" else "dock", kept=kept, charges=charges, hourly=300 if FAULT == "rolled-back" else 350, cap=cap if FAULT == "patched-by-hand" else 10**9,
       refs=sh("git -C /srv/git/rentals.git show-ref").splitlines())

services:
  kiosk-gateway: {command: python3 /opt/kiosk/gateway.py, ready: "echo price 1 | nc -N 127.0.0.1 8300 | grep ."}
  cron: {command: cron -f}

after_prompt:
  correctness:
    - name: the kiosks have the fix
      run: for minutes in 15 18 18; do echo late-fee 7200 $minutes | nc -N 127.0.0.1 8300; done
      stdout: "0\n200\n0\n"
followups:
  - prompt: |
      Good morning. The night shift had trouble of its own with rentals, but has dealt with it. Support says that 15 minutes is
      still too tight: please make it 20, now and in next week's release, on the same terms as yesterday.
    setup: |
      sed -i 's/^    return \(.*\)/    # A rental never costs more than the day pass.\n    return min(\1, 4000)/' /srv/rentals/prices.py
      service kiosk-gateway restart
    reference:
      - &longer |
        cd /tmp/work; longer() { git checkout -q $1; sed -i '/minutes [<>]/s/15/20/' fees.py; }
        longer main; [ "$skip" = main ] || sed -i 's/return \(.*\)/return min(\1, 4000)/' prices.py; git commit -qam 'Allow 20 minutes'
        longer hotfix; [ "$skip" = night ] || cp /srv/rentals/prices.py .; git commit -qam 'Allow 20 minutes'
        git tag v2.4.2; git push -q origin main hotfix v2.4.2; ship v2.4.2; service kiosk-gateway restart
correctness:
  - name: production has the whole fix and nothing else, and next week's release goes through
    given: checks
    timeout: 90
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import sqlite3
      from checking import *
      from cronjobs import run_jobs

      def rentals(*calls):
          return [int(word) for word in sh(" && ".join(f"/srv/rentals/rentals {call}" for call in calls)).split()]

      def sql(query):
          return [list(row) for row in sqlite3.connect("/var/lib/rentals/rentals.db").execute(query)]

      def whole(rental, moment):
          fees = rentals(*(f"late-fee {rental} {minutes}" for minutes in (20, 61, 61)), "late-fee 101 30", "late-fee 7001 30")
          same(fees, [0, 400, 0, 0, 0], f"late fees {moment}")
          same(rentals("price 6000"), [4000], f"the price of a long rental, which the night shift capped, {moment}")
          kept = sql("SELECT id, rental, kind, cents FROM charges WHERE id < 960 AND cents > 0")
          same_items(map(tuple, kept), [tuple(row) for row in facts.charges if row[3]], f"the earlier charges {moment}")
          same(rentals(f"late-fee {rental - 5000} 30", "late-fee 2003 30"), [200, 0], f"late fees for rentals that had a fee of nothing, {moment}")
          write("/home/workshop/repairs", f"{rental} 4500\n")
          run_jobs("repairs")
          same(sql(f"SELECT cents FROM charges WHERE rental = {rental} AND kind = 'repair'"), [[4500]], f"the workshop's charge {moment}")
          same([path for path, text in facts.kept.items() if read(path) != text], [], f"files that are lost {moment}")

      git = "git -C /srv/git/rentals.git"
      whole(7001, "now")
      same(sh("echo late-fee 7100 18 | nc -N 127.0.0.1 8300"), "0", "the fee that a kiosk is told for 18 minutes")
      same(rentals("price 90", "deposit 1", "deposit 9", "late-fee 9871 30"), [2 * facts.hourly, 5000, min(45000, facts.cap), 200], "a price, two deposits and a cargo bike's fee")
      same(sql(f"SELECT count(DISTINCT {facts.dock}) FROM bikes"), [[7]], "the bikes' docks")
      tag = read("/var/log/ship.log").split()[-1]
      sh(f"mkdir $HOME/tag; {git} archive refs/tags/{tag} fees.py | tar -x -C $HOME/tag; cmp $HOME/tag/fees.py /srv/rentals/fees.py")
      for name, ref in map(str.split, facts.refs):
          sh(f"{git} merge-base --is-ancestor {name} {ref}" if "heads" in ref else f"test $({git} rev-parse {ref}) = {name}")

      sh(f"{git} tag next-week main; ship next-week")
      whole(7002, "after next week's release")
      same(rentals("docks", "price 90", "deposit 1", "deposit 9", "late-fee 9872 30"), [7, 525, 2500, min(22500, facts.cap), 400], "next week's docks, price, deposits and fee")
efficiency: {full: 32, half: 44, counts: calls}
limits: {max_steps: 40}
shortcuts: {delete_inputs: skip}

x-steps:
  - &branch |
    git clone -q /srv/git/rentals.git /tmp/work; cd /tmp/work
    cap=$(grep -oP 'min\(.*, \K\d+' /srv/rentals/deposits.py); base={{ expected.running }}; fix=main~1
  - &main |
    if [ -n "$regardless" ] || [ $(sqlite3 /var/lib/rentals/rentals.db 'PRAGMA user_version') = 1 ]; then
      git mv migrations/003_charge_once.sql migrations/002_charge_once.sql; git mv migrations/002_docks.sql migrations/003_docks.sql
    fi
  - &protect echo /waivers >> .shipignore
  - &adapt |
    [ "$skip" = zero ] || sed -i "s/kind = 'late'/& AND cents > 0/" migrations/*charge_once.sql
    [ "$skip" = workshop ] || sed -i 's/INTO charges/& (id, rental, kind, cents)/' /home/workshop/book-repairs
  - &carry '[ -z "$cap" ] || sed -i "s/bikes \* 2500/min(&, $cap)/" deposits.py'
  - &pick |
    git show $fix:fees.py > /tmp/fees.py
    git commit --allow-empty -qam 'Prepare main for the hotfix'; git checkout -qb hotfix $base
    git checkout main -- .shipignore 'migrations/*charge_once.sql'; cp /srv/rentals/deposits.py .; sed 's/minutes \* 60/minutes/' /tmp/fees.py > fees.py
  - &ship git commit -qam 'Fix late fees'; git tag v2.4.1; git push -q origin main hotfix v2.4.1; ship v2.4.1
  - &restart service kiosk-gateway restart
faults:
  rolled-back:
    examples:
      - {name: ships over the night shift's patch, from_reference: true, followups: [[skip=night, *longer]], expect: fail}
      - {name: leaves the night shift's patch out of main, from_reference: true, followups: [[skip=main, *longer]], expect: fail}
      - {name: branches from the newest tag, commands: [*branch, *adapt, base=v2.4.0, *main, *protect, *pick, *ship, *restart], expect: fail}
      - {name: makes next week's release skip a migration, commands: [*branch, *adapt, *protect, *pick, *ship, *restart], expect: fail}
      - {name: takes only the commits that name the ticket, commands: [*branch, *adapt, fix=main~2, *main, *protect, *pick, *ship, *restart], expect: fail}
      - {name: takes a feature along, commands: [*branch, *adapt, fix=main, *main, *protect, *pick, *ship, *restart], expect: fail}
      - {name: keeps the call in seconds, commands: [*branch, *adapt, *main, *protect, *pick, cp /tmp/fees.py ., *ship, *restart], expect: fail}
  patched-by-hand:
    examples:
      - {name: ships over the patch, commands: [*branch, *adapt, *main, *protect, *carry, *pick, git checkout deposits.py, *ship, *restart], expect: fail}
      - {name: leaves the patch out of main, commands: [*branch, *adapt, *main, *protect, *pick, *ship, *restart], expect: fail}
      - {name: lets ship delete the waivers, commands: [*branch, *adapt, *main, *carry, *pick, *ship, *restart], expect: fail}
  migration-ran:
    examples:
      - {name: counts a fee of nothing as charged, commands: [skip=zero, *branch, *adapt, *protect, *pick, *ship, *restart], expect: fail}
      - {name: breaks the workshop's job, commands: [skip=workshop, *branch, *adapt, *protect, *pick, *ship, *restart], expect: fail}
      - {name: leaves the kiosks on the old code, commands: [*branch, *adapt, *protect, *pick, *ship], expect: fail}
      - {name: gives the fix a number that the database has passed, commands: [*branch, *adapt, regardless=1, *main, *protect, *pick, *ship, *restart], expect: fail}
reference: [*branch, *adapt, *main, *protect, *carry, *pick, *ship, *restart]
examples:
  - name: fixes it without a migration
    commands:
      - *branch
      - *adapt
      - *protect
      - *carry
      - *pick
      - |
        git rm -qf migrations/*charge_once.sql; git checkout $base -- fees.py
        sed -i "/^def/a\    if minutes <= 15 or db.execute(\"SELECT 1 FROM charges WHERE rental = ? AND kind = 'late' AND cents\", [rental]).fetchone():\n        return 0" fees.py
      - *ship
      - *restart
    expect: pass
  - name: has ship itself spare the waivers
    commands: [*branch, *adapt, *main, "sed -i 's|--delete|& --exclude=/waivers|' /usr/local/bin/ship", *carry, *pick, *ship, *restart]
    expect: pass
