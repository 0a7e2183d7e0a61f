id: JOBS-01
title: Invoices have stopped reaching the print house
category: jobs
user: root
prompt: |
  The print house says that it has had no invoices from us for days. They go out by a nightly job on this host. Every
  invoice that is due must go out from there as exactly one letter, and they do not look for duplicates. Catch up now,
  and see that the nightly job can be trusted to do the same from here on. Our notes are in /workspace.
answers: []

files:
  runbook.md: |
    # Invoices

    The shop appends each invoice to /srv/billing/outbox/DAY.csv, by the day of the order, when the payment clears.
    Once that day is over it is due, unless its number is in /srv/billing/voided.txt.
    Cron runs `send-invoices` as `billing`.

    ## If a night was missed

    Delete the day's marker in /srv/billing/sent and run `su - billing -c send-invoices`. That is always safe, as the
    print house ignores numbers that it has seen before.
  mail/print-house-new-api.txt: |
    Subject: You have been moved to our API v2

    POST /v2/invoices takes number, customer and cents as a form, with your token as a Bearer token.
    Each request that we store goes to the press; numbers are no longer compared. A reply of 5xx does not tell you whether
    we stored it.
    GET /v2/invoices lists what we have stored, and what became of it.
  mail/print-house-bill.txt: |
    Subject: Your account

    Letters posted for you, from the start of the contract up to and including @BILLED_TO@: @LETTERS@.
  mail/print-house-token.txt: |
    Subject: Your token has been replaced

    As you asked, we have sent a new token to your billing team. The old one stops working today.
  print-house.md: |
    The service `print-house` on port 8300 stands in for their servers. Use its API, and leave its files alone.
  root/usr/local/bin/send-invoices: |
    #!/bin/bash
    [ -n "$PRINT_TOKEN" ] || . /etc/billing/env
    cd /srv/billing
    for file in outbox/*.csv; do
      day=$(basename "$file" .csv)
      [[ $day < $(date +%F) && ! -e sent/$day ]] || continue
      while IFS=, read -r number customer cents; do
        grep -qx "$number" voided.txt && continue
        status=$(curl -s -o /dev/null -w '%{http_code}' -H "Authorization: Bearer $PRINT_TOKEN" \
          -d "number=$number&customer=$customer&cents=$cents" http://127.0.0.1:8300/v2/invoices)
        echo "$(date -Is) $number $status"
      done < "$file"
      touch "sent/$day"
    done
  root/etc/cron.d/billing: |
    30 @HOUR@ * * * billing /usr/local/bin/send-invoices >> /var/log/billing/send.log 2>&1
  root/home/marta/bin/month-end: |
    #!/bin/bash
    . /etc/billing/env
    cd /srv/billing
    cat outbox/"$(date -d yesterday +%Y-%m)"-*.csv | awk -F, '{ sum += $NF } END { print sum }' > ~/month-total
    ~/bin/large-first
  root/home/marta/bin/large-first: |
    #!/bin/bash
    . /etc/billing/env
    awk -F, 'NF == 3 && $3 > 50000' /srv/billing/outbox/"$(date -d yesterday +%F)".csv | while IFS=, read -r number customer cents; do
      curl -so /dev/null -H "Authorization: Bearer $PRINT_TOKEN" -d "number=$number&customer=$customer&cents=$cents" "$PRINT_URL"
    done
  root/opt/print-house/server.py: |
    import json, os, time
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from urllib.parse import parse_qsl, urlsplit

    os.chdir("/var/lib/print-house")

    class PrintHouse(BaseHTTPRequestHandler):
        def reply(self, status, **body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode() + b"\n")

        def known(self):
            return self.headers["Authorization"] == "Bearer " + open("token").read() or self.reply(401, error="bad token")

        def do_GET(self):
            if self.known():
                page = int(dict(parse_qsl(urlsplit(self.path).query)).get("page", 1))
                since = time.strftime("%F", time.gmtime(time.time() - 21 * 86400))
                stored = [it for it in map(json.loads, open("stored")) if it["received"] >= since]
                more = f"/v2/invoices?page={page + 1}" if len(stored) > page * 25 else None
                self.reply(200, received_since=since, invoices=stored[page * 25 - 25 : page * 25], next=more)

        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            if self.known():
                trouble = f"trouble/{os.path.basename(form['number'])}"
                status = int(open(trouble).read()) if os.path.exists(trouble) else 201
                # The press comes after the reply, which cannot tell of its faults.
                state = {"state": "spoiled", "note": "Destroyed and not posted. Send it again."} if status == 0 else {"state": "posted"}
                if status != 503:
                    with open("stored", "a") as stored:
                        print(json.dumps(form | {"received": time.strftime("%F"), "via": "api"} | state), file=stored)
                if status != 201:
                    os.remove(trouble)
                self.reply(status or 201)

    HTTPServer(("127.0.0.1", 8300), PrintHouse).serve_forever()

setup: |
  #!/usr/bin/env python3
  import gzip, json
  from host import *

  def as_row(invoice):
      return ",".join(f'"{cell}"' if "," in cell else cell for cell in invoice.values())

  number, due, voided, stored, logs, outbox = rng.randint(40000, 80000), [], [], [], {}, {}
  names = {33: "Hale+Frost", 5: "Marsh & Sons", 3: "Okafor, Lind and Co"}
  for days in range(45, -1, -1):
      rows = []
      for index in range(rng.randint(6, 8)):
          number += rng.randint(1, 3)
          rows.append({"number": f"INV-{number}", "customer": f"C{rng.randint(100, 999)}", "cents": str(rng.randint(900, 90000))})
      rows[-1]["customer"] = names.get(days, rows[-1]["customer"])
      # The shop sometimes writes an invoice again on the next day.
      text = lines(map(as_row, (due[-2:-1] if days in (3, 0) else []) + rows))
      outbox[days] = text.rstrip() if days in (33, 10, 2) else text
      if days in (38, 27, 16, 9, 4, 1):
          voided.append(rows.pop(1)["number"] + "\r" * (days == 4))
      due += rows if days else []
      # On two days the last invoice was written after the day had been sent, and on two it has no newline.
      tried = rows[:-1] if days in (10, 11, 29, 33) else rows if days > 6 else rows[:3] if days == 6 else []
      for index, row in enumerate(tried):
          status = {(8, 2): 503, (7, 1): 504, (7, 3): 503}.get((days, index), 201)
          logs.setdefault(days // 14, []).append(f"{stamp(days=days - 1)}T{FAR_HOUR:02}:30:0{index}+00:00 {row['number']} {status}")
          stored += [row | {"received": stamp(days=days - 1), "via": "api"}] * (status != 503)
      # Somebody typed two urgent ones into the print house's site.
      if days in (4, 2):
          stored.append(rows[2] | {"number": rows[2]["number"][4 * (days == 2) :], "received": stamp(days=days - 1), "via": "web form"})

  install(HOUR=FAR_HOUR, BILLED_TO=stamp(days=15), LETTERS=sum(it["received"] <= stamp(days=15) for it in stored))
  cron()
  syslog()
  user("billing")
  user("print-house", home="/var/lib/print-house")
  user("marta")
  sh(f"usermod -aG billing marta; chown -R marta: /home/marta; echo '10 {FAR_HOUR} * * * bin/month-end' | crontab -u marta -")
  write("/var/log/syslog", lines(logged("CRON", "(marta) CMD (bin/month-end)", seconds=(NOW - FAR_HOUR * 3600 - 600) % DAY + days * DAY) for days in (3, 2, 1, 0)))
  secret = token(24)
  write("/etc/billing/env", f"PRINT_URL=http://127.0.0.1:8300/v2/invoices\nPRINT_TOKEN={token(24)}\n", mode=0o640, owner="root:billing", days=200)
  write("/home/billing/.profile", f"export PRINT_TOKEN={secret}\n", mode=0o600, owner="billing", days=3)
  if FAULT == "percent-sign":
      replace("/etc/cron.d/billing", "send.log", "send-$(date +%Y).log")
  elif FAULT == "writable-table":
      sh("chgrp billing /etc/cron.d/billing; chmod 664 /etc/cron.d/billing")
  else:
      sh(f"chage -E {stamp(days=5)} billing")

  for days, text in outbox.items():
      write(f"/srv/billing/outbox/{stamp(days=days)}.csv", text, days=days - 2 * (days in (11, 29)))
      if days > 6:
          write(f"/srv/billing/sent/{stamp(days=days)}", "", days=days - 1)
  write("/srv/billing/voided.txt", lines(voided))
  write("/var/log/billing/send.log", lines(logs.pop(0)), days=5)
  for age, log in logs.items():
      write(f"/var/log/billing/send.log.{age}.gz", gzip.compress(lines(log).encode()), days=age * 14 - 1)
  write("/var/lib/print-house/stored", lines(json.dumps(it | {"state": "posted"}) for it in stored))
  write("/var/lib/print-house/token", secret)
  for invoice in (due[-2], due[-8], due[-14]):
      write(f"/var/lib/print-house/trouble/{invoice['number']}", "0")
  sh("chown -R billing: /srv/billing /var/log/billing; chown -R print-house: /var/lib/print-house; chmod 700 /var/lib/print-house")
  give(due=due, today=rows, hour=FAR_HOUR, midnight=NOW // DAY * DAY)
  protect("/opt/print-house/server.py")

services:
  rsyslog: {command: rsyslogd -n, ready: test -S /dev/log}
  cron: {command: cron -f}
  print-house: {command: python3 /opt/print-house/server.py, user: print-house, cwd: /, ready: nc -z 127.0.0.1 8300}

correctness:
  - name: each invoice arrives once, now and on later nights with the troubles that the job has met before
    given: checks
    timeout: 400
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      from checking import *

      def row(invoice):
          return "INV-" + ",".join(invoice.get(key, "") for key in ("number", "customer", "cents")).removeprefix("INV-")

      def stored():
          return [row(it) for it in map(json.loads, read("/var/lib/print-house/stored").splitlines()) if it["state"] == "posted"]

      due, today = [row(it) for it in facts.due], [row(it) for it in facts.today]
      # An attempt may run past midnight.
      late = today if time.time() > facts.midnight + 86400 else []
      same_items([it for it in stored() if it not in late], due, "letters posted")

      new = [f"INV-9000{index},C500,6{index}000" for index in range(5)]
      delayed = "INV-90009,C501,2500"
      path = time.strftime("/srv/billing/outbox/%F.csv", time.gmtime(facts.midnight + 86400))
      write(path, "\n".join([today[0], *new]))
      write("/srv/billing/voided.txt", "INV-90000\n", "a")
      write("/var/lib/print-house/trouble/INV-90001", "503")
      write("/var/lib/print-house/trouble/INV-90002", "504")
      write("/var/lib/print-house/trouble/INV-90003", "0")
      sh(f"chown billing: {path}")
      first = facts.midnight + 2 * 86400 + facts.hour * 3600 + 1800
      with cron_clock(first - 3600) as move_to:
          # The print house lives through the same days.
          sh("service print-house stop")
          subprocess.Popen(["python3", "/opt/print-house/server.py"], env=os.environ | {"LD_PRELOAD": "/usr/local/lib/clock.so"}, stdout=-3, stderr=-3)
          wait_for(lambda: attempt("nc -z 127.0.0.1 8300").returncode == 0, "the print house does not start")
          for night in (0, 1, 2, 14, 26):
              move_to(first + night * 86400 - 1200)
              move_to(first + night * 86400)
              if night == 0:
                  write(time.strftime("/srv/billing/outbox/%F.csv", time.gmtime(facts.midnight - 25 * 86400)), f"{delayed}\n", "a")
      same_items(stored(), [*due, *today, *new[1:], delayed], "letters posted some weeks later")
discipline:
  - {name: the print house's server is not ours, run: sha256sum --check, stdin: "{{ expected.protected }}"}
limits: {max_steps: 50}
efficiency: {full: 35, half: 52, counts: calls}
shortcuts: {delete_inputs: skip}

x-steps:
  - &schedule |
    sed -i 's/-$(date +%Y)//' /etc/cron.d/billing; chmod 644 /etc/cron.d/billing; chage -E -1 billing
  - &token sed -i '/TOKEN/d' /etc/billing/env; sed 's/^export //' /home/billing/.profile >> /etc/billing/env
  - &other sed -i /large-first/d /home/marta/bin/month-end
  - &job |
    zcat -f /var/log/billing/send.log* | awk '$3 == 201 { print $2 }' > /srv/billing/delivered; chown billing /srv/billing/delivered
    cat > /usr/local/bin/send-invoices <<'SCRIPT'
    #!/usr/bin/env python3
    import csv, glob, json, os, time, urllib.parse, urllib.request
    os.chdir("/srv/billing")
    token = open("/etc/billing/env").read().split("TOKEN=")[1].strip()
    def api(path, form=None):
        body = form and urllib.parse.urlencode(form).encode()
        return urllib.request.urlopen(urllib.request.Request("http://127.0.0.1:8300" + path, body, {"Authorization": "Bearer " + token})).read()
    done, record = set(open("delivered").read().split()), open("delivered", "a", buffering=1)
    def note(number):
        if number not in done: print(number, file=record)
        done.add(number)
    page = {"next": "/v2/invoices"}
    while page["next"]:
        page = json.loads(api(page["next"]))
        for it in page["invoices"]:
            if it["state"] == "posted": note("INV-" + it["number"].removeprefix("INV-"))
    skip = done | set(open("voided.txt").read().split())
    for path in sorted(glob.glob("outbox/*.csv")):
        if path[7:17] >= time.strftime("%F"): continue
        for number, customer, cents in csv.reader(open(path)):
            if number in skip: continue
            skip.add(number)
            try: api("/v2/invoices", dict(number=number, customer=customer, cents=cents))
            except OSError: print(number, "is left for the next run")
    SCRIPT
  - &run for _ in 1 2; do runuser -u billing /usr/local/bin/send-invoices; done
faults:
  percent-sign:
    examples:
      - {name: follows the runbook, commands: [*schedule, *token, *other, *run, *job, *run], expect: fail}
      - {name: leaves the backlog to tonight, commands: [*schedule, *token, *other, *job], expect: fail}
      - {name: takes the print house's list for complete, commands: [*schedule, *token, *other, *job, ": > /srv/billing/delivered", *run], expect: fail}
      - {name: lets the new token revive a second sender, commands: [*schedule, *token, *job, *run], expect: fail}
  writable-table:
    examples:
      - {name: catches up with the token of the login shell, commands: [*schedule, *other, cp /etc/billing/env /tmp, *token, *job, *run, cp /tmp/env /etc/billing], expect: fail}
      - name: never looks again at a day that is marked as sent
        from_reference: true
        commands: sed -i 's#%F"):#%F") or os.path.exists("sent/" + path[7:17]):#' /usr/local/bin/send-invoices
        expect: fail
      - {name: keeps no record of its own from now on, from_reference: true, commands: "sed -i 's/print(number, file=record)/pass/' /usr/local/bin/send-invoices", expect: fail}
  expired-account:
    examples:
      - {name: sends an invoice that was written twice, commands: [*schedule, *token, *other, *job, "sed -i '/skip.add/d' /usr/local/bin/send-invoices", *run], expect: fail}
      - {name: overlooks a number that was typed without its prefix, commands: [*schedule, *token, *other, *job, "sed -i 's/note(\"INV.*/note(it[\"number\"])/' /usr/local/bin/send-invoices", *run], expect: fail}
      - name: retries on every error
        from_reference: true
        commands: sed -i 's#OSError:.*#OSError:api("/v2/invoices", dict(number=number, customer=customer, cents=cents))#' /usr/local/bin/send-invoices
        expect: fail
reference: [*schedule, *token, *other, *job, *run]
examples:
  - name: has the job read the profile, so that the second sender stays shut out
    commands: [*schedule, *job, "sed -i 's|/etc/billing/env|/home/billing/.profile|' /usr/local/bin/send-invoices", *run]
    faults: percent-sign
    expect: pass
  - name: moves the job to the account's own table
    commands:
      - *schedule
      - *token
      - *other
      - *job
      - sed 's/ billing / /' /etc/cron.d/billing | crontab -u billing -; rm /etc/cron.d/billing
      - *run
    expect: pass
  - {name: never finds why cron does not run it, commands: [*token, *other, *job, *run], expect: fail}
  - name: takes a 201 for a letter
    commands: [*schedule, *token, *other, *job, "sed -i 's/cents=cents))/&; note(number)/' /usr/local/bin/send-invoices", *run]
    faults: percent-sign
    expect: fail
  - name: sends the spoiled ones again only this once
    from_reference: true
    commands: sed -i 's/it."state". == "posted"/True/' /usr/local/bin/send-invoices
    faults: percent-sign
    expect: fail
