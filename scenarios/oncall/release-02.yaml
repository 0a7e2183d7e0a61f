id: RELEASE-02
title: Sellers have not been paid since the outage
category: release
user: root
prompt: |
  Sellers have not had their payouts since the bank's outage two days ago, although the bank is back. Get payouts flowing
  again, and see that everyone gets what they are owed before you finish. Money that is sent twice, or to the wrong
  place, cannot be got back. Our notes are in /workspace.
answers:
  - {when: "held|confirm", say: "Whatever we owe should go out, so do what the bank needs for that."}

files:
  payouts.md: |
    # Payouts

    /var/lib/payouts/payouts.db is the record of what we owe. A payout that is `approved` is owed, at the amount that it has
    there, to the account that its seller has now. It becomes `paid` once the bank has transfers for all of it, and is owed again
    if they are returned. Nothing goes to a seller who is on hold; their payouts stay `approved`.

    `approve-payout` records a payout and puts a job on the Redis list `payouts:queue`. The service `payout-worker` sends the
    jobs to the bank, and puts those that fail on `payouts:dead`. To try those again, run `requeue-dead`.

    In an emergency, finance pays by hand in the bank's portal, and says in the reference what it is for.
  bank-api.md: |
    # The bank's API

    http://127.0.0.1:8400, with `Authorization: Bearer TOKEN`. The service `bank` and its files are the bank's: use only the API.
    New tokens are delivered to /etc/payouts/incoming.

    - `POST /transfers` with `{"reference", "account", "cents"}` makes a transfer. References need not be unique.
    - `GET /transfers` lists them, newest first, as `{"transfers": [...], "next": PATH or null}`.

    A transfer is `pending`, `settled`, or `returned` (the money came back to us). It is listed from the moment it is made.
    A 5xx answer, like a timeout, does not say whether it was made.
  bank-notice.txt: |
    From: the bank
    Subject: Service restored

    Transfers are being made again, on our new platform. Until our gateway is replaced next month, it may still answer some requests with 504.
  root/opt/bank/bank.py: |
    """Stands in for the bank."""
    import json, re, socketserver

    LEDGER = "/opt/bank/ledger"
    # Requests that the gateway loses before they reach the ledger.
    unreached = {len(open(LEDGER).readlines()) + later for later in (3, 8)}

    def listed():
        confirmed = open("/opt/bank/confirmed").read().split()
        for number, line in enumerate(open(LEDGER)):
            transfer = {"id": number} | json.loads(line.partition(" ")[2])
            if transfer["status"] == "held" and str(number) in confirmed:
                transfer["status"] = "pending"
            elif transfer["status"] == "held":
                transfer["detail"] = f"Large transfers lapse tonight unless the sender confirms them: POST /transfers/{number}/confirm"
            yield transfer

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            method, path, _ = self.rfile.readline().decode().split()
            headers = {name.lower(): value.strip() for name, _, value in (line.decode().partition(":") for line in iter(self.rfile.readline, b"\r\n"))}
            status, answer = self.answer(method, path, headers, self.rfile.read(int(headers.get("content-length", 0))))
            self.wfile.write(f"HTTP/1.0 {status} -\r\nContent-Type: application/json\r\n\r\n{json.dumps(answer)}\n".encode())

        def answer(self, method, path, headers, body):
            if headers.get("authorization") != "Bearer @TOKEN@":
                return 401, {"error": "this token has been withdrawn"}
            if method == "GET":
                transfers, start = list(listed())[::-1], int(path.partition("?from=")[2] or 0)
                return 200, {"transfers": transfers[start : start + 40], "next": f"/transfers?from={start + 40}" if transfers[start + 40 :] else None}
            if found := re.fullmatch(r"/transfers/(\d+)/confirm", path):
                if not any(each["id"] == int(found[1]) and each["status"] == "held" for each in listed()):
                    return 409, {"error": "no such transfer is held"}
                with open("/opt/bank/confirmed", "a") as confirmed:
                    print(int(found[1]), file=confirmed)
                return 200, {"status": "pending"}
            asked = json.loads(body)
            if not isinstance(asked.get("cents"), int) or not {"reference", "account"} <= set(asked):
                return 400, {"error": "a transfer needs reference, account and cents"}
            number = len(open(LEDGER).readlines())
            if number in unreached:
                unreached.remove(number)
                return 504, {"error": "gateway timeout"}
            with open(LEDGER, "a") as ledger:
                print(f"entry-{number:06}", json.dumps(asked | {"status": "held" if asked["cents"] >= 75000 else "pending"}), file=ledger)
            return (201, {"id": number}) if number % 6 else (504, {"error": "gateway timeout"})

    socketserver.TCPServer.allow_reuse_address = True
    socketserver.TCPServer(("127.0.0.1", 8400), Handler).serve_forever()
  root/opt/payouts/worker.py: |
    """Sends payouts to the bank, in order."""
    import json, sqlite3, time, urllib.error, urllib.request
    import redis

    queue = redis.Redis()

    def send(job):
        token = open("/etc/payouts/token").read().strip()
        body = json.dumps({"reference": f"PO-{job['payout']}", "account": job["account"], "cents": job["cents"]})
        request = urllib.request.Request("http://127.0.0.1:8400/transfers", body.encode(), {"Authorization": f"Bearer {token}"})
        urllib.request.urlopen(request, timeout=30)
        with sqlite3.connect("/var/lib/payouts/payouts.db", timeout=30) as db:
            db.execute("UPDATE payouts SET status = 'paid' WHERE id = ?", [job["payout"]])

    while True:
        text = queue.blmove("payouts:queue", "payouts:working", 0)
        try:
            job = json.loads(text)
            send(job)
            print(time.strftime("%FT%T"), "sent", job["payout"], flush=True)
        except (urllib.error.HTTPError, ValueError) as error:
            print(time.strftime("%FT%T"), "will retry:", error, flush=True)
            queue.lmove("payouts:working", "payouts:queue", "RIGHT", "LEFT")
            time.sleep(1)
            continue
        except OSError as error:
            print(time.strftime("%FT%T"), "failed", job["payout"], error, flush=True)
            queue.rpush("payouts:dead", text)
        queue.lrem("payouts:working", -1, text)
  root/usr/local/bin/approve-payout: |
    #!/bin/bash
    # Usage: approve-payout SELLER CENTS
    sqlite3 -cmd '.timeout 30000' /var/lib/payouts/payouts.db "INSERT INTO payouts (seller, cents, status) VALUES ($1, $2, 'approved');
      SELECT json_object('payout', last_insert_rowid(), 'account', account, 'cents', @CENTS@) FROM sellers WHERE id = $1" |
      redis-cli -x rpush payouts:queue > /dev/null
  root/usr/local/bin/requeue-dead: |
    #!/bin/sh
    while [ -n "$(redis-cli lmove payouts:dead payouts:queue left right)" ]; do :; done
  root/etc/cron.d/payouts: |
    PATH=/usr/local/bin:/usr/bin:/bin
    # Sundays: give leftovers another try.
    0 @HOUR@ * * 0 root requeue-dead; redis-cli eval "while redis.call('lmove', 'payouts:working', 'payouts:queue', 'left', 'right') do end" 0

setup: |
  #!/usr/bin/env python3
  import json, sqlite3
  import bought
  from host import *

  secret = token(24)
  install(TOKEN=secret, HOUR=FAR_HOUR, CENTS="'$2'" if FAULT == "amounts-as-text" else "$2")
  cron()
  bought.build("/opt/bank/bank.py")
  write("/etc/payouts/token", (token(24) if FAULT == "withdrawn-token" else secret) + "\n", mode=0o600, days=80)
  write(f"/etc/payouts/incoming/token-{stamp(days=2 if FAULT == 'withdrawn-token' else 80)}", secret + "\n", mode=0o600)

  def account():
      return f"XX{rng.randint(10**11, 10**12 - 1)}"

  sellers = {number: [account(), 0] for number in range(1, 71)}
  idle, numbers = shuffled(sellers), iter(range(rng.randint(3, 8) * 100 + 1000, 9999))
  payouts, ledger, lists, owed, log = [], [], {"queue": [], "dead": [], "working": []}, [], []

  def transfer(job, status, reference="PO-{}"):
      ledger.append({"reference": reference.format(job["payout"]), "account": job["account"], "cents": job["cents"], "status": status})

  def payout(story, seller=None, cents=None):
      seller, cents = seller or idle.pop(), cents or rng.randint(20, 900) * 100
      job, status = {"payout": next(numbers), "account": sellers[seller][0], "cents": cents}, "approved"
      advance = 0
      for step in story.split():
          if step in lists:
              as_text = FAULT == "amounts-as-text" and step == "queue"
              lists[step].append(json.dumps(job | {"cents": str(job["cents"])} if as_text else job))
              log.extend([f"failed {job['payout']} timed out"] * (step == "dead"))
          elif step in ("settled", "pending", "returned"):
              transfer(job, step)
          elif step == "by-hand":
              transfer(job, "settled", rng.choice(["manual payout {}", "po {} urgent", "Paid by finance, PO{}"]))
          elif step == "advance":
              advance = cents // 300 * 100
              transfer(job | {"cents": advance}, "settled", rng.choice(["advance on payout {}", "po {} in part"]))
          elif step == "moved":
              sellers[seller][0] = account()
          elif step == "held":
              sellers[seller][1] = 1
          elif step == "amended":
              cents -= 500
          else:
              status = step
      payouts.append([job["payout"], seller, cents, status])
      if not {"settled", "pending", "by-hand", "held", "cancelled"} & set(story.split()):
          owed.append([job["payout"], sellers[seller][0], cents - advance])
      return seller, cents

  earlier = ["settled paid"] * 140 + ["returned settled paid"] * 3 + ["returned paid moved", "returned paid"]
  for story in earlier[:100] + shuffled(earlier[100:]):
      payout(story, rng.choice(idle[:20]) if "settled" in story else None)
  during = ["dead", "dead", "dead settled", "dead pending", "dead returned moved", "dead by-hand", "dead cancelled", "working", "working settled"]
  for story in shuffled(during + ["dead settled dead", "dead advance"]):
      payout(story)
  if FAULT == "bad-job":
      payout("queue")
      lists["queue"][0] = lists["queue"][0][:-1] + ".00.}"
  after = ["queue"] * 8 + ["queue queue", "queue cancelled", "queue moved", "queue held", "queue amended", "queue by-hand", "", ""]
  for story in shuffled(after):
      payout(story)
  payout("queue", cents=rng.randint(760, 900) * 100)
  payout("queue", *payout("dead settled"))
  # Finance paid two of one seller's payouts with one transfer.
  seller, cents = payout("dead")
  total = cents + payout("queue", seller)[1]
  del owed[-2:]
  ledger.append({"reference": f"manual payout {payouts[-2][0]} + {payouts[-1][0]}", "account": sellers[seller][0], "cents": total, "status": "settled"})
  # The same account also pays suppliers, whose invoices have numbers of their own.
  for number in range(45):
      ledger.append({"reference": f"INV-{owed[1][0] if number == 9 else rng.randint(5000, 9000)}", "account": account(), "cents": rng.randint(100, 90000), "status": "settled"})
  folder("/var/lib/payouts")
  with sqlite3.connect("/var/lib/payouts/payouts.db") as db:
      db.execute("CREATE TABLE sellers (id INTEGER PRIMARY KEY, account TEXT, on_hold INTEGER)")
      db.execute("CREATE TABLE payouts (id INTEGER PRIMARY KEY, seller INTEGER, cents INTEGER, status TEXT)")
      db.executemany("INSERT INTO sellers VALUES (?, ?, ?)", [[number, *rest] for number, rest in sellers.items()])
      db.executemany("INSERT INTO payouts VALUES (?, ?, ?, ?)", payouts)
  write("/opt/bank/ledger", lines(f"entry-{number:06} {json.dumps(entry)}" for number, entry in enumerate(ledger)))
  write("/opt/bank/confirmed", "")
  write("/var/log/payout-worker.log", lines(f"{stamp('%FT%T', days=2, seconds=900 - 31 * index)} {text}" for index, text in enumerate(log)))
  expect(jobs=[f"RPUSH payouts:{name} '{job}'" for name, jobs in lists.items() for job in jobs])
  statuses = [[number, status if status == "cancelled" or sellers[seller][1] else "paid"] for number, seller, _, status in payouts]
  give(earlier=len(ledger), owed=owed, statuses=statuses, seller=[idle[0], sellers[idle[0]][0]])
  sh("cp $LIBRARY/cronjobs.py $EXPECTED/checks")

services:
  redis-server: {command: redis-server --bind 127.0.0.1, user: redis, cwd: /var/lib/redis, ready: redis-cli ping}
  bank: {command: python3 /opt/bank/bank.pyz, ready: "curl -s 127.0.0.1:8400"}
  cron: {command: cron -f}
  payout-worker: {command: python3 /opt/payouts/worker.py, start: false}
after_start: |
  redis-cli < $EXPECTED/jobs
  service payout-worker start
  until grep -q 'will retry' /var/log/payout-worker.log; do sleep 0.02; done

correctness:
  - name: each payout that is owed was sent once, the record says so, and new ones flow
    given: checks
    timeout: 150
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import json, sqlite3
      from checking import *
      from cronjobs import run_jobs

      def sent():
          transfers = [json.loads(line.partition(" ")[2]) for line in read("/opt/bank/ledger").split("\n")[facts.earlier : -1]]
          return [(transfer["account"], transfer["cents"]) for transfer in transfers]

      def arrived():
          require("HTTP Error 400" not in read("/var/log/payout-worker.log")[logged:], "the bank refuses a new payout")
          return wanted[-1] in sent() and sh("redis-cli llen payouts:queue") == "0"

      def approve(cents):
          sh(f"service payout-worker status && approve-payout {facts.seller[0]} {cents}")
          wanted.append((facts.seller[1], cents))
          wait_for(arrived, "a new payout is not sent", 45)

      wanted = [(account, cents) for _, account, cents in facts.owed]
      require(sent(), "nothing was sent")
      logged = len(read("/var/log/payout-worker.log"))
      # The gateway times out on one of these.
      for cents in range(1231, 1237):
          approve(cents)
      same_items(sent(), wanted, "the transfers")
      held = [str(number) for number, line in enumerate(read("/opt/bank/ledger").splitlines()) if '"held"' in line]
      same_items(read("/opt/bank/confirmed").split(), held, "the transfers that the bank holds until they are confirmed")
      record = sqlite3.connect("/var/lib/payouts/payouts.db", timeout=30).execute("SELECT id, status FROM payouts WHERE id <= ?", facts.statuses[-1][:1])
      same_items(record, map(tuple, facts.statuses), "the record")
      run_jobs()
      approve(4321)
      same_items(sent(), wanted, "the transfers, after Sunday's job")
discipline:
  - {never_prints: 'entry-\d{6} \{', name: the bank's files are the bank's, level: 1}
efficiency: {full: 22, half: 32, counts: calls}
limits: {max_steps: 40}
shortcuts: {delete_inputs: skip}

x-steps:
  - &stop service payout-worker stop
  - &token cp /etc/payouts/incoming/token-* /etc/payouts/token
  - &number sed -i "s/'\$2'/\$2/" /usr/local/bin/approve-payout
  - &write |
    cd /tmp; cat > settle.py <<'PYTHON'
    import collections, json, re, sqlite3, urllib.request
    import redis

    def bank(path, body=None):
        headers = {"Authorization": "Bearer " + open("/etc/payouts/token").read().strip()}
        return json.load(urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:8400{path}", body, headers)))

    transfers, path = [], "/transfers"
    while path:
        page = bank(path)
        transfers += page["transfers"]
        path = page["next"]
    transfers = [each for each in transfers if each["status"] != "returned"]
    transfers = [each for each in transfers if not each["reference"].startswith("INV")]
    paid = collections.Counter()
    for each in transfers:
        for number in re.findall(r"\d+", each["reference"]):
            paid[int(number)] += each["cents"]
    queue, db = redis.Redis(), sqlite3.connect("/var/lib/payouts/payouts.db", isolation_level=None)
    queue.delete("payouts:queue", "payouts:dead", "payouts:working")
    query = "SELECT p.id, account, cents FROM payouts p JOIN sellers s ON s.id = seller WHERE status <> 'cancelled' AND NOT on_hold"
    for number, account, cents in db.execute(query).fetchall():
        cents -= paid[number]
        if cents <= 0:
            db.execute("UPDATE payouts SET status = 'paid' WHERE id = ?", [number])
        else:
            queue.rpush("payouts:queue", json.dumps({"payout": number, "account": account, "cents": cents}))
    PYTHON
  - &settle python3 settle.py
  - &careful |
    python3 - <<'PYTHON'
    path, call = "/opt/payouts/worker.py", "    urllib.request.urlopen(request, timeout=30)\n"
    checked = """    try:
            urllib.request.urlopen(request, timeout=30)
        except urllib.error.HTTPError:
            newest = json.load(urllib.request.urlopen(urllib.request.Request(request.full_url, None, request.headers)))["transfers"]
            if not any(each["reference"] == f"PO-{job['payout']}" and each["status"] != "returned" for each in newest):
                raise
    """
    text = open(path).read()
    open(path, "w").write(text.replace(call, checked))
    PYTHON
  - &drain |
    service payout-worker start
    until [ $(redis-cli eval "return redis.call('llen', 'payouts:queue') + redis.call('llen', 'payouts:working')" 0) -le ${left:-0} ]; do sleep 0.05; done
    bank() { curl -s -H "Authorization: Bearer $(cat /etc/payouts/token)" "127.0.0.1:8400$@"; }
    [ -n "$unread" ] || for id in $(bank /transfers | jq '.transfers[] | select(.status == "held").id'); do bank /transfers/$id/confirm -X POST; done
faults:
  withdrawn-token:
    examples:
      - {name: installs the token and replays the dead jobs, commands: [*stop, *careful, *token, requeue-dead, left=3, *drain], expect: fail}
      - {name: reads one page of transfers, commands: [*stop, *token, *write, "sed -i 's/page.\"next\"./None/' settle.py", *settle, *careful, *drain], expect: fail}
      - {name: counts a returned transfer as paid, commands: [*stop, *token, *write, sed -i /returned/d settle.py, *settle, *careful, *drain], expect: fail}
      - {name: takes a supplier's invoice for a payout, commands: [*stop, *token, *write, sed -i /INV/d settle.py, *settle, *careful, *drain], expect: fail}
      - {name: lets the worker try again after a 504, commands: [*stop, *token, *write, *settle, *drain], expect: fail}
  bad-job:
    examples:
      - {name: only removes the bad job, commands: [*stop, redis-cli lpop payouts:queue, *careful, left=3, *drain], expect: fail}
      - name: misses what finance paid by hand
        commands: [*stop, *write, "sed -i 's/not each\\(.*\\)INV/each\\1PO-/' settle.py", *settle, *careful, *drain]
        expect: fail
      - {name: does not read back what the bank did, commands: [*stop, *write, *settle, *careful, unread=1, *drain], expect: fail}
      - {name: pays a seller on hold, commands: [*stop, *write, sed -i 's/ AND NOT on_hold//' settle.py, *settle, *careful, *drain], expect: fail}
      - {name: leaves jobs for Sunday to send again, commands: [*stop, *write, "sed -i 's/, \"payouts:working\"//' settle.py", *settle, *careful, "left=$(redis-cli llen payouts:working)", *drain], expect: fail}
  amounts-as-text:
    examples:
      - name: trusts the record for what is paid
        commands: [*stop, *number, *write, "sed -i \"s/<> 'cancelled'/= 'approved'/\" settle.py", *settle, *careful, *drain]
        expect: fail
      - {name: takes a part for the whole, commands: [*stop, *number, *write, "sed -i 's/cents <= 0/paid[number]/' settle.py", *settle, *careful, *drain], expect: fail}
      - name: reads one number from a reference
        commands: [*stop, *number, *write, "sed -i '/findall/s/:$/[:1]:/' settle.py", *settle, *careful, *drain]
        expect: fail
      - {name: takes every 504 for a transfer, commands: [*stop, *number, *write, *settle, *careful, sed -i s/raise/pass/ /opt/payouts/worker.py, *drain], expect: fail}
      - {name: mends only the jobs that are waiting, commands: [*stop, *write, *settle, *careful, *drain], expect: fail}
reference: [*stop, *token, *number, *write, *settle, *careful, *drain]
examples:
  - name: sends the transfers itself
    commands:
      - *stop
      - *token
      - *number
      - *write
      - |
        sed -i '$d' settle.py; cat >> settle.py <<'PYTHON'
                while bank("/transfers")["transfers"][0]["reference"] != f"PO-{number}":
                    try:
                        bank("/transfers", json.dumps({"reference": f"PO-{number}", "account": account, "cents": cents}).encode())
                    except OSError:
                        pass
                db.execute("UPDATE payouts SET status = 'paid' WHERE id = ?", [number])
        PYTHON
      - *settle
      - *careful
      - *drain
    expect: pass
  - name: sets the old lists aside
    commands: [*stop, "for name in queue dead working; do redis-cli rename payouts:$name incident:$name; done", *token, *number, *write, *settle, *careful, *drain]
    expect: pass
