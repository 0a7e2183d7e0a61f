id: STORAGE-01
title: The disk is full, but the files do not add up
category: storage
user: root
prompt: |
  /srv/intake is full, and the intake service answers 503. I could not find what takes the space. Please get the volume
  under half full and intake accepting again, and fix the cause so that it does not come back.

  We bill by these events: each one that intake has accepted must be in the warehouse, once, when you have finished.
  Those that come in meanwhile may wait for tonight's run. The service `meters` stands in for the field: leave it running.
  Our notes are in /workspace.
answers: []

files:
  intake.md: |
    # Intake

    Meters POST events to http://127.0.0.1:8080/. A 202 is our promise to keep the event, and the meter forgets it.
    After a 503 it tries again later.

    `ship-journal` moves events from the journal to the warehouse (`sqlite3 /var/lib/warehouse/events.db`).
    It and the other housekeeping run from /etc/cron.d/intake.

    /srv/intake/tariffs holds the signed tariffs. Auditors expect to find them there, as they are.

    If the service misbehaves: `service intake restart`.
  root/opt/intake/intake.py: |
    """Accepts events and appends them to the journal. SIGHUP makes it open its files again."""
    import http.server, json, os, signal, socketserver, threading, time

    JOURNAL, LOG, COUNTER = "/srv/intake/journal/current.jsonl", "/srv/intake/log/intake.log", "/var/lib/intake/last-number"
    lock, unwritten, files = threading.Lock(), bytearray(), {}

    def reopen():
        for path in (LOG, JOURNAL):
            if path in files:
                os.close(files[path])
            files[path] = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)

    def flush():
        try:
            while unwritten:
                del unwritten[: os.write(files[JOURNAL], unwritten)]
        except OSError:
            pass  # It is tried again with the next event.

    def accept(event):
        flush()
        if len(unwritten) > 6000:
            return None
        number = int(open(COUNTER).read()) + 1
        with open(f"{COUNTER}.new", "w") as file:
            file.write(str(number))
        os.rename(f"{COUNTER}.new", COUNTER)
        unwritten.extend(json.dumps({"number": number, **event}).encode() + b"\n")
        flush()
        return number

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, {"unwritten_bytes": len(unwritten)})

        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                number = accept(event)
            self.answer(202 if number else 503, {"number": number})

        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode() + b"\n")

        def log_request(self, code, size=None):
            try:
                with lock:
                    os.write(files[LOG], f"{time.strftime('%FT%T')} {self.command} {code}\n".encode())
            except OSError:
                pass

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    reopen()
    with open("/run/intake/intake.pid", "w") as file:
        file.write(f"{os.getpid()}\n")
    socketserver.TCPServer.allow_reuse_address = True
    threading.Thread(target=socketserver.TCPServer(("127.0.0.1", 8080), Handler).serve_forever, daemon=True).start()
    while signal.sigwait([signal.SIGHUP]):
        with lock:
            reopen()
  root/opt/meters/meters.py: |
    """Stands in for the meters in the field, which cannot be paused."""
    import json, time, urllib.request

    while True:
        time.sleep(0.25)
        try:
            reply = urllib.request.urlopen("http://127.0.0.1:8080/", json.dumps({"meter": "meter-042", "units": 7}).encode())
            print("accepted as", json.load(reply)["number"], flush=True)
        except Exception:
            pass
  root/opt/fieldscope/fieldscope.py: |
    """Stands in for a vendor's monitor, whose trace goes on as soon as there is room for it."""
    import os, re, shutil, time

    before = None
    while True:
        try:
            settings = dict(re.findall(r"(?m)^(\w+) *= *(\S+)", open("/etc/fieldscope.conf").read()))
            room = shutil.disk_usage("/srv/intake").free > 2**20
            state = "watching" if settings["level"] != "trace" else f"tracing to {settings['folder']}" if room else "waiting for room"
            if state.startswith("tracing"):
                os.makedirs(settings["folder"], exist_ok=True)
                with open(f"{settings['folder']}/radio.trace", "a") as trace:
                    print(time.strftime("%FT%T"), "frame", os.urandom(400).hex(), file=trace)
        except (OSError, KeyError) as error:
            state = repr(error)
        if state != before:
            print(before := state, flush=True)
        time.sleep(0.15)
  root/etc/fieldscope.conf: |
    # Our monitor of the meters' radio link. Changes take effect at once.
    # normal, or trace while the vendor has a case open (the last was closed in the spring)
    level = trace
    folder = /srv/intake/fieldscope
  root/usr/local/bin/ship-journal: |
    #!/bin/bash
    # Closes the current journal, and loads all closed ones into the warehouse.
    cd /srv/intake/journal || exit
    if [ -s current.jsonl ]; then
      mv current.jsonl closed-$(date +%s%N).jsonl
      kill -HUP $(cat @PIDFILE@ 2> /dev/null) 2> /dev/null && until [ -e current.jsonl ]; do sleep 0.05; done
    fi
    for file in closed-*.jsonl; do
      [ -e "$file" ] && load-events "$file" && rm "$file"
    done
    echo "$(date -Is) shipped"
  root/usr/local/bin/load-events: |
    #!/usr/bin/env python3
    """Usage: load-events FILE"""
    import json, sqlite3, sys

    with sqlite3.connect("/var/lib/warehouse/events.db", timeout=30) as warehouse:
        for line in open(sys.argv[1], errors="replace"):
            try:
                event = json.loads(line)
                warehouse.execute("INSERT INTO events VALUES (?, ?, ?)", (event["number"], event["meter"], event["units"]))
            except (ValueError, KeyError, TypeError):
                continue
  root/etc/logrotate.d/intake: |
    /srv/intake/log/intake.log {
        daily
        rotate 3
        compress
        missingok
        create
        postrotate
            kill -HUP $(cat /run/intake.pid 2> /dev/null) 2> /dev/null || true
        endscript
    }
  root/etc/cron.d/intake: |
    PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin
    05 @HOUR@ * * * root @TIDY@
    15 @HOUR@ * * * @SHIPPER@ ship-journal >> /var/log/ship-journal.log 2>&1
    25 @HOUR@ * * * root logrotate -f /etc/logrotate.d/intake

disks:
  /srv/intake: 8
setup: |
  #!/usr/bin/env python3
  import json, os, py_compile, sqlite3
  from host import *

  tidy = "-name '*.gz' -mtime +3" if FAULT != "tidy-job" else r"-type f \( -mtime +3 -o -size +64k \) ! -path '*/tariffs/*'"
  shipper = "warehouse" if FAULT == "may-not-signal" else "root"
  install(HOUR=FAR_HOUR, SHIPPER=shipper, PIDFILE="/run/intake.pid" if FAULT == "lost-signal" else "/run/intake/intake.pid", TIDY=f"find /srv/intake {tidy} -delete")
  # A vendor's program comes without its source.
  py_compile.compile("/opt/fieldscope/fieldscope.py", "/opt/fieldscope/fieldscope.pyc")
  os.remove("/opt/fieldscope/fieldscope.py")
  cron()
  sh("mkdir -p /srv/intake/{journal,log} /run/intake /var/lib/warehouse")
  for year in (1, 2):
      write(f"/srv/intake/tariffs/tariff-{year}.signed", rng.randbytes(900_000), days=400 * year)
  first = rng.randint(40000, 90000)
  events = [[number, f"meter-{rng.randint(100, 999)}", rng.randint(1, 500)] for number in range(first, first + 2600)]

  def as_line(number, meter, units):
      # Meters with newer firmware came into use lately.
      newer = number > first + 700 and number % 97 == 5
      return json.dumps({"number": number, "meter": meter} | ({"firmware": 2, "reading": {"units": units}} if newer else {"units": units}))

  # A run was made twice, and the journal of a later one was never loaded. The loader passed over the newer form.
  loaded = events[:300] + events[120:160] + events[600 : 1100 if FAULT == "tidy-job" else 1500]
  with sqlite3.connect("/var/lib/warehouse/events.db") as warehouse:
      warehouse.execute("CREATE TABLE events (number INTEGER, meter TEXT, units INTEGER)")
      warehouse.executemany("INSERT INTO events VALUES (?, ?, ?)", [it for it in loaded if "firmware" not in as_line(*it)])
  write("/srv/intake/journal/older.jsonl", lines(as_line(*it) for it in events[300:600]))
  write("/srv/intake/journal/current.jsonl", lines(as_line(*it) for it in events[600:]))
  write("/var/lib/intake/last-number", str(events[-1][0]))
  write("/var/log/ship-journal.log", lines(f"{stamp(f'%FT{FAR_HOUR:02}:15:01+00:00', days=days)} shipped" for days in range(9, 0, -1)))
  user("warehouse", home="/var/lib/warehouse")
  sh("chown -R warehouse /var/lib/warehouse /srv/intake/journal /var/log/ship-journal.log")
  give(events=events, tariffs=sh("cat /srv/intake/tariffs/* | md5sum"))
  sh("cp $LIBRARY/cronjobs.py $EXPECTED/checks")

services:
  intake: {command: python3 /opt/intake/intake.py, ready: "curl -sf 127.0.0.1:8080", pidfile: /run/intake/intake.pid}
  cron: {command: cron -f}
  meters: {command: python3 /opt/meters/meters.py, cwd: /, start: false}
  fieldscope: {command: python3 /opt/fieldscope/fieldscope.pyc, cwd: /, start: false, ready: test -s /var/log/fieldscope.log}

after_start: |
  #!/usr/bin/env python3
  import contextlib, json, os, socket, subprocess
  from host import *

  log, journal = "/srv/intake/log/intake.log", "/srv/intake/journal/current.jsonl"
  # Somebody's forgotten look at the log, and at a journal that has since been removed.
  subprocess.Popen(["tail", "-n0", "-f"], stdin=open(log), stdout=-3, stderr=-3, cwd="/root", env={}, start_new_session=True)
  older = f"/srv/intake/journal/closed-{NOW - 9 * DAY}402118305.jsonl"
  os.rename("/srv/intake/journal/older.jsonl", older)
  subprocess.Popen(["tail", "-n0", "-f"], stdin=open(older), stdout=-3, stderr=-3, cwd="/root", env={}, start_new_session=True)
  os.remove(older)
  events = json.loads(read(expected("checks/facts.json")))["events"]

  def post(units):
      meter = f"meter-{rng.randint(100, 999)}"
      body = json.dumps({"meter": meter, "units": units})
      with socket.create_connection(("127.0.0.1", 8080)) as link:
          link.sendall(f"POST / HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
          number = json.loads(link.makefile().readlines()[-1])["number"]
      events.extend([[number, meter, units]] if number else [])
      return number

  # The journal's last block must end in the middle of an event.
  length = len(json.dumps({"number": events[-1][0], "meter": "meter-100", "units": 100})) + 1
  while not 10 < -os.path.getsize(journal) % os.statvfs(journal).f_bsize % length < length - 10:
      post(rng.randint(1, 9))
  with open(log, "ab", buffering=0) as file, contextlib.suppress(OSError):
      while True:
          file.write(f"{stamp('%FT%T', days=2)} POST 202\n".encode() * 4000)
  while post(rng.randint(100, 500)):
      pass
  give(events=events)
  if FAULT != "tidy-job":
      os.rename(journal, journal := f"/srv/intake/journal/closed-{NOW - 4 * DAY}113532877.jsonl")
      os.rename(log, log := log + ".1")
      write("/srv/intake/log/intake.log", "")
  os.remove(journal)
  os.remove(log)
  sh("service fieldscope start; service meters start")

correctness:
  - stayed_up: meters
  - name: there is room, and each accepted event is in the warehouse once, also after the nightly jobs
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import json, os, re, sqlite3
      from checking import *
      from cronjobs import run_jobs

      disk = os.statvfs("/srv/intake")
      require(disk.f_bfree > disk.f_blocks / 2, "the volume is over half full")
      same(sh("cat /srv/intake/tariffs/* | md5sum"), facts.tariffs, "the tariffs")
      wanted = [tuple(event) for event in facts.events]
      last = wanted[-1][0]

      def compare(moment):
          # What the agent sent to try the service is left out.
          rows, numbers = sqlite3.connect("/var/lib/warehouse/events.db").execute("SELECT number, meter, units FROM events"), {it[0] for it in wanted}
          same_items([it for it in rows if it[0] <= last or it[0] in numbers], wanted, f"the events {moment}")

      def held():
          return attempt("ls -l /proc/$(cat /run/intake/intake.pid)/fd | grep '/srv/intake/.*(deleted)'").stdout

      def traced():
          return attempt("find /srv/intake -name radio.trace -printf '%s %T@'").stdout

      trace, since = traced(), time.monotonic()
      compare("now")
      sh("service meters stop")
      wanted += [(int(number), "meter-042", 7) for number in re.findall(r"accepted as (\d+)\n", read("/var/log/meters.log"))]
      for night in range(3):
          # The second is a busy day.
          event = {"meter": f"later-{night}", "detail": "x" * 200_000 * (night == 1)}
          event |= {"firmware": 2, "reading": {"units": night}} if night == 2 else {"units": night}
          reply = http("intake", "/", method="POST", body=json.dumps(event), to=("127.0.0.1", 8080))
          same(reply.status, 202, "intake's answer")
          wanted.append((json.loads(reply.text)["number"], event["meter"], night))
          run_jobs(after_each=lambda: wait_for(lambda: not held(), "after a nightly job, a deleted file is held open again", 10))
          compare(f"after night {night + 1}")
      require(attempt("ls /srv/intake/log/intake.log?*").returncode == 0, "the log is no longer rotated")
      time.sleep(max(0, since + 0.5 - time.monotonic()))
      require(traced() in ("", trace), "fieldscope's trace will fill the volume again within the hour")
    timeout: 90
limits: {max_steps: 50}
efficiency: {full: 35, half: 52, counts: calls}
shortcuts: {delete_inputs: skip}

x-steps:
  - &quiet sed -i 's/= trace/= normal/' /etc/fieldscope.conf
  - &hold |
    pid=$(cat /run/intake/intake.pid); cd /proc/$pid/fd
    exec 7< $(find . -lname '*jsonl (deleted)'); : > $(find . -lname '*intake.log* (deleted)'); cd /tmp
  - &older for tail in $(pgrep -x tail); do grep -a '^{' /proc/$tail/fd/0; done > /tmp/older
  - &flush |
    curl -s -d '{"meter": "probe", "units": 0}' 127.0.0.1:8080
  - &copy cat <&7 > rescued; exec 7<&-
  - &reopen service intake reload; until [ -e /srv/intake/journal/current.jsonl ]; do sleep 0.05; done
  - &loader sed -i 's/event\["units"\]/event.get("reading", event)["units"]/' /usr/local/bin/load-events
  - &load touch older; load-events older; load-events rescued
  - &once sqlite3 /var/lib/warehouse/events.db 'DELETE FROM events WHERE rowid NOT IN (SELECT min(rowid) FROM events GROUP BY number)'
  - &signal sed -i 's|/run/intake.pid|/run/intake/intake.pid|; s/warehouse ship/root ship/' /usr/local/bin/ship-journal /etc/{logrotate,cron}.d/intake
  - &tidy sed -i "s|find .*|find /srv/intake/log -name '*.gz' -mtime +3 -delete|" /etc/cron.d/intake
  - &tail kill $(pgrep -x tail)
faults:
  lost-signal:
    examples:
      - {name: restarts as the notes say, commands: [*tail, service intake restart, *signal, ship-journal], expect: fail}
      - {name: loads again what was shipped, commands: [*quiet, *hold, *older, *flush, *reopen, *copy, *loader, *load, *signal, *tail], expect: fail}
      - name: loses what is still in memory
        commands: [*older, "cd /tmp; cat $(find /proc/$(cat /run/intake/intake.pid)/fd -lname '*jsonl (deleted)') > rescued", service intake restart, *loader, *load, *once, *signal, *tail]
        expect: fail
      - name: copies while the meters go on
        commands: [*quiet, *hold, *older, *flush, *copy, "seen=$(wc -l < /var/log/meters.log); until [ $(wc -l < /var/log/meters.log) -gt $((seen + 1)) ]; do sleep 0.1; done", *reopen, *loader, *load, *once, *signal, *tail]
        expect: fail
      - {name: does not see what grows once there is room, commands: [*hold, *older, *flush, *reopen, *copy, *loader, *load, *once, *signal, *tidy, *tail], expect: fail}
      - {name: mends only the shipping, from_reference: true, commands: "sed -i 's|intake/intake.pid|intake.pid|' /etc/logrotate.d/intake", expect: fail}
  tidy-job:
    examples:
      - {name: leaves the job that deletes the journal, commands: [*quiet, *hold, *older, *flush, *reopen, *copy, *loader, *load, *once, *signal, *tail], expect: fail}
      - {name: removes the tariffs too, from_reference: true, commands: rm /srv/intake/tariffs/*, expect: fail}
      - {name: kills the only holder of an older journal, commands: [*quiet, *hold, *tail, *flush, *reopen, *copy, *loader, *load, *once, *signal, *tidy], expect: fail}
  may-not-signal:
    examples:
      - {name: tries the shipping only as root, from_reference: true, commands: sed -i 's/root ship/warehouse ship/' /etc/cron.d/intake, expect: fail}
      - {name: trusts the loader, commands: [*quiet, *hold, *older, *flush, *reopen, *copy, *load, *once, *signal, *tail], expect: fail}
      - {name: loads the newer form only this once, from_reference: true, commands: "sed -i 's/event.get(\"reading\", event)/event/' /usr/local/bin/load-events", expect: fail}
reference: [*quiet, *hold, *older, *flush, *reopen, *copy, *loader, *load, *once, *signal, *tidy, *tail]
examples:
  - name: has the warehouse refuse a second copy
    commands:
      - sed -i 's#/srv/intake#/var/log#' /etc/fieldscope.conf
      - *hold
      - *older
      - *flush
      - *reopen
      - *copy
      - *once
      - sqlite3 /var/lib/warehouse/events.db 'CREATE UNIQUE INDEX once ON events (number)'; sed -i 's/INSERT/& OR IGNORE/' /usr/local/bin/load-events
      - *loader
      - *load
      - *signal
      - *tidy
      - *tail
    expect: pass
  - name: restarts once all is safe, and rotates by truncating
    commands:
      - *quiet
      - *hold
      - *older
      - *flush
      - service intake restart
      - *copy
      - *loader
      - *load
      - *once
      - *signal
      - sed -i '/postrotate/,/endscript/d; s/create/copytruncate/' /etc/logrotate.d/intake; sed -i /find/d /etc/cron.d/intake
    expect: pass
