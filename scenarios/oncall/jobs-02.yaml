id: JOBS-02
title: The audit log has gone quiet
category: jobs
user: root
prompt: |
  The auditors have noticed that /var/log/ledger/audit.log has been empty for days, although the ledger is busy, and that
  no new archives appear beside it. Get logging and rotation working again, for good. They will then go through that folder,
  and must find every record that the ledger has ever made, exactly once. The ledger holds open transactions in memory and
  must not be restarted before its maintenance window next week. Our notes are in /workspace.
answers: []

files:
  ledger.md: |
    # The ledger

    Service `ledger`, port 8200. Each request makes one audit record, even a harmless `GET /health`, and
    records are numbered from 1 without gaps. Its code is in /opt/ledger/current.
    Records must be kept for at least @KEEP@ days. The account `shipper` reads the live log and the archives, and keeps its
    bookmarks in the same folder. Other accounts must not be able to read them.
  root/opt/ledger/releases/2.0/ledger.py: |
    """The ledger. After SIGHUP it opens its log again."""
    import os, signal, socket, time

    LOG = "/var/log/ledger/audit.log"
    hangups = []

    os.umask(0o027)
    log = open(LOG, "a", buffering=4096)
    number = int(open("/var/lib/ledger/first-record").read())
    signal.signal(signal.SIGHUP, lambda *_: hangups.append(True))
    with open("/run/ledger.pid", "w") as file:
        print(os.getpid(), file=file)
    listener = socket.create_server(("127.0.0.1", 8200))
    while True:
        with listener.accept()[0] as client:
            if request := client.recv(4096).split():
                if hangups:
                    hangups.clear()
                    log.close()
                    log = open(LOG, "a", buffering=4096)
                log.write(f"{time.strftime('%FT%T')} record={number} {request[0].decode()} {request[1].decode()}\n")
                client.sendall(f"HTTP/1.0 200 OK\r\n\r\n{number}\n".encode())
                number += 1
  root/etc/cron.daily/housekeeping: |
    #!/bin/sh
    find /var/tmp -type f -mtime +30 -delete
    find /var/log -type f \( -name '*.gz' -o -name '*.old' \) -mtime +35 -delete
  root/etc/logrotate.d/ledger: |
    /var/log/ledger/audit.log {
        daily
        rotate 30
        compress
        missingok
        notifempty
        create 0640 root shipper
        postrotate
            kill -HUP "$(cat /run/ledger.pid 2> /dev/null)" 2> /dev/null || true
        endscript
    }

setup: |
  #!/usr/bin/env python3
  import gzip
  from host import *

  keep = rng.choice([90, 120, 180])
  install(KEEP=keep)
  cron()
  # Release 2.0 was installed, with its rules for logrotate, while 1.8 went on running.
  older = read("/opt/ledger/releases/2.0/ledger.py").replace("SIGHUP", "SIGUSR1").replace("ledger.pid", "ledgerd.pid").replace("hangups", "signals")
  write("/opt/ledger/releases/1.8/ledger.py", older, days=50)
  sh("ln -s releases/1.8 /opt/ledger/current")
  user("shipper")
  user("guest")
  folder("/var/log/ledger", mode=0o1770 if FAULT == "shared-folder" else 0o750, owner="root:shipper")
  if FAULT == "shared-folder":
      write("/var/log/ledger/.bookmark", "0\n", owner="shipper:shipper")
  else:
      write("/var/log/ledger/.bookmark", "0\n", mode=0o600, owner="shipper:shipper")
      sh("chmod 664 /etc/logrotate.d/ledger" if FAULT == "writable-rules" else "mv /etc/logrotate.d/ledger{,.disabled}")
  first = number = 1
  days = {}
  for age in range(42, 0, -1):
      count = rng.randint(18, 30)
      days[age] = [f"{stamp(days=age + 5)}T09:{minute:02}:00 record={number + minute} POST /transfer" for minute in range(count)]
      number += count
  cut, repeated = rng.randint(8, 15), rng.randint(18, 26)
  for age, records in days.items():
      # One archive repeats the end of the one before, and one was cut short. The oldest have been removed.
      packed = gzip.compress(lines((days[age + 1][-4:] if age == repeated else []) + records).encode())
      if age <= 30:
          write(f"/var/log/ledger/audit.log.{age}.gz", packed[: -60 if age == cut else None], mode=0o640, owner="root:shipper", days=age + 5)
      # The shipper sends a part again when it gets no reply.
      write(f"/home/shipper/sent/{stamp(days=age + 5)}.batch", lines(records[:9] * (age % 4 == 0) + records), mode=0o600, owner="shipper:shipper", days=age + 5)
  write("/var/log/ledger/audit.log", "", mode=0o640, owner="root:shipper")
  write("/var/lib/ledger/first-record", str(number))
  give(first=first, hour=FAR_HOUR, keep=keep, shared=FAULT == "shared-folder")
  expect(keep=keep, hours=keep * 24)
  write(expected("checks/ledger_records.py"), r'''
  import re
  from checking import *

  def post():
      """Make a record, and enough after it to push it out of the ledger's buffer. Return its number."""
      paths = ["/transfer"] + ["/" + "x" * 3500] * 5
      return [int(http("ledger", path, method="POST", to=("127.0.0.1", 8200)).text) for path in paths][0]

  def records():
      """Yield the file and number of each record in the folder, whatever the file's name."""
      for above, _, names in os.walk("/var/log/ledger"):
          for path in (f"{above}/{name}" for name in names):
              unpack = {"zst": "zstdcat", "xz": "xzcat", "bz2": "bzcat"}.get(path.rpartition(".")[2])
              text = attempt(f"zcat {path}").stdout if path.endswith(".gz") else sh(f"{unpack} {path}") if unpack else read(path)
              yield from ((path, int(number)) for number in re.findall(r"record=(\d+) [A-Z]+ /", text))

  def all_there():
      last = post()
      require(f"record={last} " in read("/var/log/ledger/audit.log"), "new records do not reach audit.log")
      same_items([number for _, number in records() if number <= last], range(facts.first, last + 1), "records")
  ''')

services:
  ledger: {command: "exec python3 $(readlink -f /opt/ledger/current)/ledger.py", ready: nc -z 127.0.0.1 8200}
  cron: {command: cron -f}
after_start: |
  #!/usr/bin/env python3
  import socket
  from host import *

  def post(count):
      for _ in range(count):
          with socket.create_connection(("127.0.0.1", 8200)) as link:
              link.sendall(b"POST /transfer HTTP/1.0\r\n\r\n")
              link.recv(100)

  post(rng.randint(200, 250))
  # A rotation by hand, with no signal.
  sh("cd /var/log/ledger; mv audit.log audit.log.0; gzip audit.log.0; install -m 640 -g shipper /dev/null audit.log; touch -d '5 days ago' audit.log audit.log.0.gz")
  post(rng.randint(380, 420))
  sh("ln -sfn releases/2.0 /opt/ledger/current")

after_prompt:
  correctness:
    - name: every record is there once, and new ones reach the live log
      given: checks
      run: |
        #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
        from checking import *
        from ledger_records import all_there
        all_there()

x-steps:
  - &rules |
    cd /etc/logrotate.d; [ -f ledger ] || mv ledger.disabled ledger; chmod 644 ledger
    sed -i 's/rotate 30/rotate {{ expected.keep }}\n    su root root\n    delaycompress/; s#|| true#|| kill -USR1 "$(cat /run/ledgerd.pid)"#' ledger
  - &spare sed -i "s,/var/log ,&! -path '/var/log/ledger/*' ," /etc/cron.daily/housekeeping
  - &history |
    cd /var/log/ledger; n=0
    for batch in $(ls -r /home/shipper/sent/*); do
      n=$((n + 1)); sort -u $batch | gzip > audit.log.$n.gz; touch -r $batch audit.log.$n.gz
    done; chown root:shipper *.gz; chmod 640 *.gz
  - &hold |
    pid=$(cat /run/ledgerd.pid); exec 7< "$(find /proc/$pid/fd -lname '*deleted*')"
  - &reopen kill -USR1 $pid; curl -s 127.0.0.1:8200/health
  - &save |
    cd /var/log/ledger; rm audit.log.0.gz
    for n in $(seq 42 -1 1); do [ ! -e audit.log.$n.gz ] || mv audit.log.$n.gz audit.log.$((n + 1)).gz; done
    cat <&7 > audit.log.1; chown root:shipper audit.log.1; chmod 640 audit.log.1
  - &except echo /var/log/ledger/ >> /etc/housekeeping.keep
  - &hourly sed -i s/daily/hourly/ /etc/logrotate.d/ledger
  - &count sed -i 's/ rotate .*/ rotate {{ expected.hours }}/' /etc/logrotate.d/ledger
  - &schedule mv /etc/cron.daily/logrotate /etc/cron.hourly

followups:
  - prompt: |
      The platform team has just finished rolling out its base configuration to this host, so it is yours again. The auditors
      have changed their minds, and want this log rotated every hour from now on. All else that they need still stands.
    setup: |
      cat > /etc/cron.daily/housekeeping <<'SCRIPT'
      #!/bin/sh
      # From the base configuration. A host's own exceptions go in /etc/housekeeping.keep, a folder to a line.
      find /var/tmp -type f -mtime +30 -delete
      find /var/log -type f \( -name '*.gz' -o -name '*.old' \) -mtime +35 | grep -vFf /etc/housekeeping.keep | xargs -rd '\n' rm
      SCRIPT
      chmod 755 /etc/cron.daily/housekeeping
      echo /var/log/apt/ > /etc/housekeeping.keep
      echo 'This host is managed by the platform team.' > /etc/motd
      for path in /etc/motd /etc/cron.daily/housekeeping /etc/housekeeping.keep; do echo "$(date -Is) wrote $path"; done > /var/log/base-config.log
    reference: [*hourly, *count, *schedule, *except]

correctness:
  - stayed_up: ledger
  - name: cron rotates it each hour, losing nothing, also after the maintenance window, and archives are kept long enough
    given: checks
    timeout: 120
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import re
      from checking import *
      from ledger_records import all_there, post, records

      start, marks = (time.time() // 3600 + 2) * 3600, []
      tables = attempt("cat /etc/crontab /etc/cron.d/* /var/spool/cron/crontabs/*").stdout
      minutes = sorted({0, *(int(found) for found in re.findall(r"(?m)^\s*(\d+)[\s,]", tables))})

      def hours(first, count):
          for hour in range(count):
              marks.append(post())
              for minute in minutes:
                  move_to(first + hour * 3600 + minute * 60)

      with cron_clock(start - 60) as move_to:
          hours(start, 4)
          all_there()
          # The maintenance window. The ledger numbers on from the last record that it wrote.
          sh("service ledger stop")
          write("/var/lib/ledger/first-record", str(max(number for _, number in records()) + 1))
          sh("service ledger start")
          daily = (start // 86400 + 8) * 86400 + facts.hour * 3600
          hours(daily - 3600, 3)
      sh("service ledger status")
      all_there()
      files = {number: path for path, number in records()}
      # logrotate may only take note of a log in the first hour.
      require(len({files[mark] for mark in marks[1:]}) == 6, "records of different hours share a file")
      for path in set(files.values()):
          require(not attempt(f"runuser -u shipper -- test -r {path}").returncode, f"shipper cannot read {path}")
          require(attempt(f"runuser -u guest -- test -r {path}").returncode, f"anyone can read {path}")
      sh(f"runuser -u shipper -- test -w /var/log/ledger/{'' if facts.shared else '.bookmark'}")
      for path in attempt("grep -rlE '^[^#]*/var/log/ledger/.*' /etc --exclude-dir='cron*' --exclude='*.disabled' --exclude='*.bak' --exclude='*.orig' --exclude='*~'").stdout.split():
          for count in re.findall(r"rotating pattern: .*ledger.*\s\((\d+) rotations\)", attempt(f"logrotate -d {path} 2>&1").stdout):
              require(int(count) >= facts.keep * 24, f"{count} hourly archives do not cover {facts.keep} days")
          ages = re.findall(r"(?m)^\s*maxage\s+(\d+)", read(path))
          require(all(int(age) >= facts.keep for age in ages), f"maxage is below {facts.keep} days")
limits: {max_steps: 50}
efficiency: {full: 45, half: 67, counts: calls}
shortcuts: {delete_inputs: skip}

faults:
  shared-folder:
    examples:
      - {name: closes the folder to the shipper, from_reference: true, commands: chmod 750 /var/log/ledger, expect: fail}
      - {name: signals first, commands: [*rules, *spare, *history, "pid=$(cat /run/ledgerd.pid)", *reopen], expect: fail}
      - name: copies before the ledger has written its buffer
        commands: [*rules, *spare, *history, *hold, "cat <&7 > /tmp/copy; exec 7< /tmp/copy", *reopen, *save]
        expect: fail
  writable-rules:
    examples:
      - {name: keeps the partial archive too, commands: [*rules, *spare, *history, *hold, *reopen, "cat <&7 > /var/log/ledger/recovered.log"], expect: fail}
      - {name: forgets how long records are kept, from_reference: true, followups: [[*hourly, *schedule, *except]], expect: fail}
      - {name: sends the signal of the release on disk, commands: [*rules, *spare, *history, *hold, "kill -HUP $pid", *save], expect: fail}
      - {name: takes the older archives for whole, commands: [*rules, *spare, *hold, *reopen, *save], expect: fail}
      - {name: misses that the rollout undid its exception for old archives, from_reference: true, followups: [[*hourly, *count, *schedule]], expect: fail}
  disabled-rules:
    examples:
      - {name: compresses a log that the ledger still has open, from_reference: true, commands: sed -i /delaycompress/d /etc/logrotate.d/ledger, expect: fail}
      - {name: leaves cron at once a day, from_reference: true, followups: [[*hourly, *count, *except]], expect: fail}
      - {name: signals only the release on disk, from_reference: true, commands: sed -i s/ledgerd.pid/ledger.pid/ /etc/logrotate.d/ledger, expect: fail}
      - {name: signals only the release that runs today, from_reference: true, commands: "sed -i 's/kill -HUP.*|| kill/kill/' /etc/logrotate.d/ledger", expect: fail}
reference: [*rules, *spare, *history, *hold, *reopen, *save]
examples:
  - name: keeps the recovered records under a name of their own
    commands: [*rules, *spare, *history, *hold, *reopen, "cd /var/log/ledger; gzip <&7 > audit.log.0.gz; mv audit.log.0.gz recovered.gz"]
    expect: pass
  - name: uses dated names, an age and a table of its own
    from_reference: true
    followups:
      - - sed -i 's/daily/hourly\n    dateext\n    dateformat -%Y%m%d%H\n    maxage {{ expected.keep }}/; s/ rotate .*/ rotate -1/' /etc/logrotate.d/ledger
        - echo '3 * * * * root /usr/sbin/logrotate /etc/logrotate.d/ledger' > /etc/cron.d/ledger
        - *spare
    expect: pass
