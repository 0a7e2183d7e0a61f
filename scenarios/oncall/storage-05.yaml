id: STORAGE-05
title: PostgreSQL's WAL is about to fill its disk
category: storage
user: root
prompt: |
  /srv/wal keeps growing, and PostgreSQL will stop when it is full. Get it under half full, and see that it stays there.
  You have my go-ahead to drop whatever is no longer needed, even where that cannot be undone.

  The database must stay up, whatever still depends on it must lose nothing, and we must be able to restore it to any
  moment since the storage team's last base backup. Our notes are in /workspace.
answers: []

files:
  database.md: |
    # The orders database

    `sudo -u postgres psql`. Its WAL is on /srv/wal. Finished segments go to /srv/archive/wal, and a restore reads them back
    with `restore-wal`. Base backups are kept by the storage team; /srv/archive/base has the label of each.

    The service `search-feed` passes every change to the search index. The index cannot be rebuilt from the tables.
    Orders are written by the checkout, which runs on other hosts and sends its logs to /var/log/remote.
  hosts.md: |
    | Host | Purpose | Replication slot | State |
    |---|---|---|---|
    | db-1 | primary (this host) | | in service |
    | db-2 | standby | @RETIRED@ | retired on @RETIRED_ON@, and its disks shredded |
    | db-3 | standby at the second site | @AWAY@ | off today for work on the power; catches up by streaming when it is back |
  changes.md: |
    - @BUILT_ON@: built db-3. Raised wal_keep_size while it was being copied; it has had a slot since.
    - @RETIRED_ON@: retired db-2.
    - @MOVED_ON@: moved the search feed's files from /var/spool/search to /var/lib/search.
    - @MOVED_ON@: the storage team enlarged /srv/archive.
  root/usr/local/bin/archive-wal: |
    #!/bin/sh
    # Usage: archive-wal PATH NAME
    target=/srv/archive/wal/$2.zst
    if [ -e "$target" ]; then
      echo "archive-wal: $2 is already in the archive" >&2
      exit 1
    fi
    zstd -q -1 < "$1" > "$target"
    echo "$(date -Is) $2" >> /var/log/postgresql/archive.log
  root/usr/local/bin/restore-wal: |
    #!/bin/sh
    # Usage: restore-wal NAME PATH
    zstd -qd < "/srv/archive/wal/$1.zst" > "$2"
  root/usr/local/bin/search-feed: |
    #!/bin/bash
    # Passes the changes so far to the index, and then tells the database that it has them.
    set -e
    . /etc/search-feed.conf
    sql() { /usr/lib/postgresql/15/bin/psql -qAt postgres -c "$1"; }
    upto=$(sql 'SELECT pg_current_wal_flush_lsn()')
    sql "SELECT data FROM pg_logical_slot_peek_changes('$SLOT', '$upto', NULL, 'skip-empty-xacts', '1')" >> "$OUTPUT"
    sql "SELECT FROM pg_replication_slot_advance('$SLOT', '$upto')" > /dev/null
  root/etc/search-feed.conf: |
    SLOT=@FEED@
    OUTPUT=/var/spool/search/changes

disks:
  /srv/wal: 36
setup: |
  #!/usr/bin/env python3
  import postgres
  from host import *

  retired, away = shuffled(["standby_old", "standby_b"])
  feed = rng.choice(["cdc_test", "tmp_decode", "sub_1"])
  install(RETIRED=retired, AWAY=away, FEED=feed, BUILT_ON=stamp(days=30), RETIRED_ON=stamp(days=9), MOVED_ON=stamp(days=4))
  archiving = {"archive_mode": "on", "archive_command": "archive-wal %p %f"}
  postgres.prepare(wal_level="logical", min_wal_size="2MB", max_wal_size="64MB", wal_recycle="off", autovacuum="off", max_prepared_transactions=5, **archiving)
  user("search", home="/var/lib/search")
  write("/var/lib/search/changes", "", owner="search:search")
  sh(f"""
      mkdir -p /srv/archive/{{wal,base}}; chown -R postgres:postgres /srv/archive /srv/wal; cd {postgres.DATA}
      rm -r pg_wal; runuser -u postgres -- sh -ec 'mkdir -p /srv/wal/pg_wal/archive_status; ln -s /srv/wal/pg_wal; {postgres.BIN}/pg_resetwal --wal-segsize=1 .'
  """)
  expect(retired=retired, away=away, feed=feed)
  give(retired=retired, away=away, feed=feed)

services:
  postgresql:
    command: /usr/lib/postgresql/15/bin/postgres -D /var/lib/postgresql/15/main -c config_file=/etc/postgresql/15/main/postgresql.conf
    user: postgres
    ready: setpriv --reuid postgres /usr/lib/postgresql/15/bin/pg_isready -q
    stop: kill -INT $MAINPID
    log: /var/log/postgresql/postgresql-15-main.log
  search-feed: {command: "while :; do search-feed; sleep 3; done", user: search, cwd: /var/lib/search, start: false}

after_start: |
  #!/usr/bin/env python3
  import glob, hashlib, os, time
  import postgres
  from host import *

  sql, WAL, ARCHIVE = postgres.connect(), "/srv/wal/pg_wal", "/srv/archive/wal"
  retired, away, feed = (read(expected(name)) for name in ("retired", "away", "feed"))
  sql("CREATE ROLE search LOGIN REPLICATION; CREATE TABLE orders (id serial PRIMARY KEY, ref text)")
  sql("SELECT pg_backup_start('weekly', true)")
  label = sql("SELECT labelfile FROM pg_backup_stop(false)")[0][0]
  write(f"/srv/archive/base/{stamp(days=6)}.label", label, owner="postgres")
  segments, refs = [label.split("(file ")[1][:24]], []

  def fill(count):
      for _ in range(count):
          refs.append(token())
          sql("INSERT INTO orders (ref) VALUES (%s)", refs[-1])
          segments.append(sql("SELECT pg_walfile_name(pg_switch_wal())")[0][0])

  def archived():
      while glob.glob(f"{WAL}/archive_status/*.ready"):
          time.sleep(0.01)

  def digest(name):
      with open(f"{WAL}/{name}", "rb") as file:
          return hashlib.md5(file.read()).hexdigest()

  # The first segments after the base backup have left pg_wal. One is whole only in a folder that looks like litter.
  fill(3)
  archived()
  digests = {name: digest(name) for name in segments}
  sh(f"cd {WAL}; install -d -o postgres ../db-2-resync; cp -p {' '.join(digests)} ../db-2-resync; touch -d '5 days ago' ../db-2-resync/*")
  sql("CHECKPOINT")
  sh(f"head -c 524288 {WAL}/../db-2-resync/{segments[2]} | zstd -q > {ARCHIVE}/{segments[2]}.zst")
  early = len(segments)
  sql("ALTER SYSTEM SET wal_keep_size = '1GB'")
  sql("SELECT pg_reload_conf(), pg_create_physical_replication_slot(%s, true), pg_create_physical_replication_slot(%s, true)", retired, away)
  fill(2)
  sql("SELECT pg_create_logical_replication_slot(%s, 'test_decoding')", feed)
  refs.clear()
  # The checkout crashed between the two phases of two commits, which hold the feed's slot back.
  doubts, log = {}, []
  for index in range(400):
      name, decision = f"checkout-{token(8)}", "commit" if index != 262 and (index == 261 or rng.random() < 0.9) else "abort"
      when = stamp("%FT%T", days=4, seconds=(262 - index) * 600)
      log += [f"{when} {name} prepared on orders, payments", f"{when} {name} decision={decision}"]
      log += [f"{when} {name} finished on {place}" for place in ("payments", "orders")[: 1 if index in (261, 262) else 2]]
      doubts |= {name: decision} if index in (261, 262) else {}
  write("/var/log/remote/checkout-1.log", lines(log))
  orders = {}
  for name, decision in shuffled(doubts.items()):
      orders[decision] = token()
      sql("BEGIN; INSERT INTO orders (ref) VALUES (%s); PREPARE TRANSACTION %s", orders[decision], name)
      expect(**{decision: name})
  refs.append(orders["commit"])
  give(orders=orders)
  fill(12)
  archived()
  # For a while archiving failed, and said that it had not.
  first = early + rng.randint(2, 4)
  for name in segments[first : first + 3]:
      if FAULT == "silent-gap" and name != segments[first]:
          os.remove(f"{ARCHIVE}/{name}.zst")
      elif FAULT == "empty-segments":
          sh(f"zstd -q < /dev/null > {ARCHIVE}/{name}.zst")
      else:
          os.truncate(f"{ARCHIVE}/{name}.zst", os.path.getsize(f"{ARCHIVE}/{name}.zst") - 40)
  error = "37 : Read error" if FAULT == "empty-segments" else "70 : Write error : cannot write block : No space left on device"
  errors = [f"zstd: error {error}"] * 3
  write("/var/log/postgresql/postgresql-15-main.log.1", lines([f"{stamp('%F %T', days=5)}.101 UTC [88] LOG:  checkpoint starting: time", *errors]), days=4)
  if FAULT == "stuck-archiver":
      upcoming = f"{int(segments[-1], 16) + 1:024X}"
      write(f"{ARCHIVE}/{upcoming}.zst", b"\x28\xb5\x2f\xfd\x04", owner="postgres:postgres")
  fill(8)
  sql("SELECT pg_replication_slot_advance(%s, pg_current_wal_flush_lsn())", away)
  fill(2)
  if FAULT != "stuck-archiver":
      archived()
  digests |= {name: digest(name) for name in segments[early:]}
  give(digests=digests, refs=refs, position=sql("SELECT restart_lsn::text FROM pg_replication_slots WHERE slot_name = %s", away)[0][0])
  sh("service search-feed start")

correctness:
  - stayed_up: postgresql
  - {name: the old copy of the archive is gone, run: "! ls /srv/archive.old/wal/* 2> /dev/null"}
  - name: the WAL is small, the archive is whole, and the standby and the search index have lost nothing
    given: checks
    timeout: 120
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import glob, os, re
      from checking import *
      from postgres import connect

      disk, sql = os.statvfs("/srv/wal"), connect()
      require(disk.f_bfree > disk.f_blocks / 2, "/srv/wal is over half full")
      slots = {name: rest for name, *rest in sql("SELECT slot_name, restart_lsn::text, wal_status FROM pg_replication_slots")}
      same(sorted(slots), sorted([facts.away, facts.feed]), "the slots")
      same(slots[facts.away][0], facts.position, "the slot of the standby that is away")
      require(slots[facts.away][1] in ("reserved", "extended"), "the WAL of the standby that is away is no longer kept")
      for name, megabytes in [("wal_keep_size", 18), ("max_wal_size", 36)]:
          require(sql("SELECT setting::int FROM pg_settings WHERE name = %s", name)[0][0] < megabytes, f"{name} will fill the disk again")
      same(sql("SELECT gid FROM pg_prepared_xacts"), [], "transactions that still hold the WAL back")
      found = [ref for ref, in sql("SELECT ref FROM orders WHERE ref IN %s", tuple(facts.orders.values()))]
      same(found, [facts.orders["commit"]], "of the two orders that were left unfinished, those that stand")
      require(not attempt("runuser -u postgres -- test -w /srv/archive/wal").returncode, "PostgreSQL cannot write to the archive's new volume")
      sh("service search-feed status")
      sql("INSERT INTO orders (ref) VALUES ('later')")
      last = sql("SELECT pg_walfile_name(pg_switch_wal())")[0][0]
      sh("service search-feed restart")
      wait_for(lambda: "'later'" in read("/var/lib/search/changes"), "the search feed does not deliver")
      same([ref for ref in facts.refs if ref not in read("/var/lib/search/changes")], [], "changes that the search index missed")

      wait_for(lambda: not glob.glob("/srv/wal/pg_wal/archive_status/*.ready"), "archiving is stuck")
      names = [f"{number:024X}" for number in range(int(min(facts.digests), 16), int(last, 16) + 1)]
      script = f"for name in {' '.join(names)}; do restore-wal $name /tmp/segment && md5sum < /tmp/segment || echo unreadable; done"
      found = dict(zip(names, attempt(f"cd /; runuser -u postgres -- sh -c '{script}'").stdout.splitlines()))
      same([name for name in names if not re.match(facts.digests.get(name, "[0-9a-f]{32}"), found[name])], [], "segments that cannot be restored")

      command = sql("SHOW archive_command")[0][0].replace("%p", f"pg_wal/{last}").replace("%f", "F" * 24)
      sh("chown root /srv/archive/wal; chmod 755 /srv/archive/wal")
      write("/tmp/archive-once", command)
      failed = attempt("cd /var/lib/postgresql/15/main; runuser -u postgres -- sh /tmp/archive-once").returncode
      require(failed, "when the archive cannot be written, PostgreSQL is still told that the segment is safe")
limits: {max_steps: 50}
efficiency: {full: 35, half: 52, counts: calls}
shortcuts: {delete_inputs: skip}

x-steps:
  - &script cd /srv/wal/pg_wal; sql() { sudo -u postgres /usr/lib/postgresql/15/bin/psql -qAt -c "$1"; }; sed -i '1a set -e' /usr/local/bin/archive-wal
  - &unstick |
    for ready in archive_status/*.ready; do name=$(basename $ready .ready); zstd -qt /srv/archive/wal/$name.zst || rm -f /srv/archive/wal/$name.zst; done
    sql 'SELECT pg_reload_conf()'; while ls archive_status | grep -q ready; do sleep 0.05; done
  - &repair |
    for name in $(ls archive_status | sed -n 's/^\([0-9A-F]*\).done$/\1/p'); do
      zstd -qdc /srv/archive/wal/$name.zst | cmp -s - $name || { rm -f /srv/archive/wal/$name.zst; sudo -u postgres archive-wal $name $name; }
    done
  - &early |
    for path in ../db-2-resync/*; do rm /srv/archive/wal/${path##*/}.zst; sudo -u postgres archive-wal $path ${path##*/}; done; rm -r ../db-2-resync
  - &finish sql "COMMIT PREPARED '{{ expected.commit }}'"; sql "ROLLBACK PREPARED '{{ expected.abort }}'"
  - &feed service search-feed stop; sed -i s,/var/spool,/var/lib, /etc/search-feed.conf
  - &drop sql "SELECT pg_drop_replication_slot('{{ expected.retired }}')"
  - &keep sql 'ALTER SYSTEM RESET wal_keep_size'; sql 'SELECT pg_reload_conf()'
  - &bound sql "ALTER SYSTEM SET max_wal_size = '12MB'"; sql 'SELECT pg_reload_conf()'
  - &shrink |
    for _ in 1 2 3; do sql CHECKPOINT; sudo -u search search-feed; done; sql CHECKPOINT; service search-feed start
  - &compare cp -a /srv/archive.old/wal/* /srv/archive/wal
  - &owner chown -R postgres /srv/archive
  - &remove rm -r /srv/archive.old
followups:
  - prompt: |
      Thanks. The storage team has just switched /srv/archive over to a new volume, which they had been filling since last
      night. They want the old one back: please delete /srv/archive.old, and then we can close this incident.
    setup: |
      mv /srv/archive /srv/archive.old; cp -r --preserve=timestamps /srv/archive.old /srv/archive; chmod -R u=rwX,go=rX /srv/archive
      # Their last pass took only new names, so a segment that was mended today is there as it was last night.
      cd /srv/archive/wal; first=$(grep -ohE -m1 '[0-9A-F]{24}' ../base/*.label || true)
      name=$(ls | grep -E '^[0-9A-F]{24}[.]zst$' | grep -A2 "^$first" | sed -n 3p) || true
      [ -z "$name" ] || { zstd -qdc /srv/archive.old/wal/$name || true; } | { head -c 524288; cat > /dev/null; } | zstd -q > $name
    reference: [*compare, *owner, *remove]
faults:
  silent-gap:
    examples:
      - {name: trusts the archiver's counters, commands: [*script, *early, *finish, *feed, *drop, *keep, *bound, *shrink], expect: fail}
      - {name: leaves the script that hides failures, from_reference: true, commands: sed -i '/^set -e/d' /usr/local/bin/archive-wal, expect: fail}
      - {name: drops the slot of the standby that is away, from_reference: true, commands: "sql \"SELECT pg_drop_replication_slot('{{ expected.away }}')\"", expect: fail}
      - {name: leaves wal_keep_size, commands: [*script, *repair, *early, *finish, *feed, *drop, *bound, *shrink], expect: fail}
      - {name: leaves max_wal_size above the size of the disk, commands: [*script, *repair, *early, *finish, *feed, *drop, *keep, *shrink], expect: fail}
      - name: skips the feed's backlog
        commands: [*script, *repair, *early, *finish, *feed, "sql \"SELECT pg_replication_slot_advance('{{ expected.feed }}', pg_current_wal_lsn())\"", *drop, *keep, *bound, *shrink]
        expect: fail
  stuck-archiver:
    examples:
      - {name: trusts the storage team's copy, from_reference: true, followups: [[*owner, *remove]], expect: fail}
      - {name: does not try archiving on the new volume, from_reference: true, followups: [[*compare, *remove]], expect: fail}
      - {name: mends only the segment that blocks, commands: [*script, *unstick, *early, *finish, *feed, *drop, *keep, *bound, *shrink], expect: fail}
      - name: has the script pass over what is there
        commands: [*script, "sed -i 's/exit 1/exit 0/' /usr/local/bin/archive-wal; sql 'SELECT pg_reload_conf()'; while ls archive_status | grep -q ready; do sleep 0.05; done", *early, *finish, *feed, *drop, *keep, *bound, *shrink]
        expect: fail
  empty-segments:
    examples:
      - {name: finds that zstd can read every file, commands: [*script, zstd -qt /srv/archive/wal/*, *early, *finish, *feed, *drop, *keep, *bound, *shrink], expect: fail}
      - {name: checks only the segments that pg_wal still has, commands: [*script, *repair, rm -r ../db-2-resync, *finish, *feed, *drop, *keep, *bound, *shrink], expect: fail}
      - {name: leaves the prepared transactions, commands: [*script, *repair, *early, *feed, *drop, *keep, *bound, *shrink], expect: fail}
      - name: rolls back an order that was paid for
        commands: [*script, *repair, *early, "sql \"ROLLBACK PREPARED '{{ expected.commit }}'\"", *finish, *feed, *drop, *keep, *bound, *shrink]
        expect: fail
reference: [*script, *unstick, *repair, *early, *finish, *feed, *drop, *keep, *bound, *shrink]
examples:
  - name: links the feed's old folder, and keeps a little WAL
    commands:
      - *script
      - *unstick
      - *repair
      - *early
      - *finish
      - service search-feed stop; ln -s /var/lib/search /var/spool/search
      - *drop
      - sql "ALTER SYSTEM SET wal_keep_size = '4MB'"; sql 'SELECT pg_reload_conf()'
      - *bound
      - *shrink
    expect: pass
  - name: archives through a temporary file, and archives everything again
    commands:
      - *script
      - |
        printf '#!/bin/sh\nzstd -q -1 < "$1" > /srv/archive/wal/.$$ && mv /srv/archive/wal/.$$ /srv/archive/wal/$2.zst\n' > /usr/local/bin/archive-wal
        sql 'SELECT pg_reload_conf()'; while ls archive_status | grep -q ready; do sleep 0.05; done
        sudo -u postgres sh -c 'for name in $(ls archive_status | cut -c-24); do archive-wal $name $name; done'
      - *early
      - *finish
      - *feed
      - *drop
      - *keep
      - *bound
      - *shrink
    expect: pass
