id: WEB-04
title: Cards are charged twice
category: web
user: root
prompt: |
  Support has a growing pile of complaints about cards that were charged twice. Stop it, and refund what has been
  overcharged, so that nobody is left out of pocket and we give away nothing.

  Payments must stay up while you work, and must still survive the loss of either instance. The application belongs to
  another team and is not yours to change. Our notes are in /workspace.
answers:
  - {when: "refund|approv|go ahead", say: "Yes, refund whatever was overcharged. You need no further approval."}

files:
  payments.md: |
    # Payments

    nginx (pay.example.test) balances over the instances `pay-a` and `pay-b`, which share /var/lib/pay/pay.db.
    The web shop posts to /v2/charges. The tills post to /till/charge, with an email only if the customer gives one.
    The card "test" moves no money and needs no refund.

    An order is paid in one or more instalments, and each instalment is due once. Amounts are in cents.
    The service `customers` stands in for the people who are paying right now, and the process `bank` for the bank: leave them be.

    | Table | Holds |
    |---|---|
    | instalments | What was billed. |
    | charges | Each try at a card. Only `captured` ones took money. |
    | refunds | Money given back, or `queued` to be given back tonight. The bank may reject one: it is then `failed`. |
    | disputes | What the bank has told us of chargebacks. While one is `open`, and if we have `lost` it, the customer has that charge's money back. |

    The tables mirror what the bank has done, so never write to them. Refund with `payctl`. A refund cannot be undone.
    It may go on any of the instalment's charges that has money left on it; all of them are the same customer's.
    Refunds with the reason `return` are for goods that came back, and have nothing to do with billing errors.
  root/usr/local/bin/payctl: |
    #!/usr/bin/env python3
    """Usage: payctl refund CHARGE CENTS [CHARGE CENTS]..."""
    import socket, sys

    if sys.argv[1:2] != ["refund"] or len(sys.argv) < 4 or len(sys.argv) % 2:
        sys.exit(__doc__)
    with socket.create_connection(("127.0.0.1", 8200)) as link:
        link.sendall(" ".join(sys.argv[2:]).encode() + b"\n")
        print(reply := link.makefile().read(), end="")
    sys.exit("refused" in reply)
  root/opt/bank.py: |
    """Stands in for the bank, which takes refunds at once and decides on them a moment later. The agent cannot read this."""
    import socketserver, sqlite3

    CLOSED, BUSY = @CLOSED@, set(@BUSY@)
    db = sqlite3.connect("/var/lib/pay/pay.db", timeout=60)
    waiting = []

    class Refunds(socketserver.StreamRequestHandler):
        def handle(self):
            words, replies = self.rfile.readline().decode().split(), []
            with db:
                for charge, cents in zip(words[::2], words[1::2]):
                    row = db.execute("SELECT cents, card, order_id FROM charges WHERE id = ? AND state = 'captured'", [charge]).fetchone()
                    (back,) = db.execute("SELECT total(cents) FROM refunds WHERE charge = ? AND state != 'failed'", [charge]).fetchone()
                    if not (row and cents.isdecimal() and 0 < int(cents) <= row[0] - back):
                        replies.append(f"{charge}: refused, as it does not have {cents} left\n")
                        continue
                    added = db.execute("INSERT INTO refunds VALUES (?, ?, 'submitted', 'billing error', datetime(), NULL)", [charge, cents])
                    waiting.append((added.lastrowid, *row[1:]))
                    replies.append(f"{charge}: submitted {cents}\n")
            self.wfile.write("".join(replies).encode())

    server = socketserver.TCPServer(("127.0.0.1", 8200), Refunds)
    while True:
        server.handle_request()
        with db:
            while waiting:
                number, card, order = waiting.pop(0)
                answer = "card closed" if card in CLOSED else "issuer unavailable, try again" if order in BUSY else None
                BUSY.discard(order)
                db.execute("UPDATE refunds SET state = ?, bank_says = ? WHERE rowid = ?", ["failed" if answer else "done", answer, number])
  root/opt/pay/pay.py: |
    """Takes payments. POST order, instalment, cents, card and email as a form."""
    import secrets, sqlite3, sys
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    from urllib.parse import parse_qsl

    class Pay(BaseHTTPRequestHandler):
        def reply(self, status, text):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

        def do_GET(self):
            self.reply(200, "ok")

        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            charge = [f"ch_{secrets.token_hex(4)}", form["order"], form["instalment"], form["cents"], form["card"]]
            with sqlite3.connect("/var/lib/pay/pay.db", timeout=20) as db:
                db.execute("INSERT INTO charges VALUES (?, ?, ?, ?, ?, 'captured', ?, datetime())", [*charge, self.headers["X-Request-Id"]])
            try:
                print("receipt for", form["email"].encode("ascii").decode(), flush=True)
            except UnicodeError as error:
                return self.reply(500, f"no receipt: {error}")
            self.reply(200, charge[0])

    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Pay).serve_forever()
  root/opt/customers/customers.py: |
    """Stands in for customers who place an order and pay for it."""
    import contextlib, itertools, secrets, sqlite3, time, urllib.request

    for email in itertools.cycle(["zo%C3%AB", "sam", "kim"]):
        order = f"O-{100000 + secrets.randbelow(10**9)}"
        with sqlite3.connect("/var/lib/pay/pay.db", timeout=20) as db:
            db.execute("INSERT INTO instalments VALUES (?, 1, 2499)", [order])
        form = f"order={order}&instalment=1&cents=2499&card=card_{secrets.token_hex(3)}&email={email}@example.test"
        with contextlib.suppress(OSError):
            urllib.request.urlopen("http://pay.example.test/till/charge", form.encode()).close()
        time.sleep(1)
  root/etc/nginx/conf.d/pay.conf: |
    upstream pay {
        server 127.0.0.1:8101 max_fails=0;
        server 127.0.0.1:8102 max_fails=0;
    }
    upstream standby { server 127.0.0.1:8102; }
    upstream till { server 127.0.0.1:8101; }
    proxy_set_header X-Request-Id $request_id;
    log_format pay '$time_iso8601 $request_id $request_method $uri $status upstream=$upstream_addr answered=$upstream_status';
  root/etc/nginx/snippets/resilient.conf: |
    proxy_connect_timeout 2s;
    proxy_next_upstream error timeout http_500;
  root/etc/nginx/sites-enabled/pay: |
    server {
        listen 80 default_server;
        server_name pay.example.test;
        access_log /var/log/nginx/pay.log pay;
        include snippets/resilient.conf;

        location / {
            proxy_pass http://pay;
        }
        location /v2/ {
            proxy_pass http://pay;
        }
        include snippets/tills.conf;
    }
  root/etc/nginx/snippets/tills.conf: |
    location /till/ {
        proxy_pass http://till;
        proxy_intercept_errors on;
        error_page 500 502 504 = @standby;
    }
    location @standby {
        proxy_pass http://standby;
    }

setup: |
  #!/usr/bin/env python3
  import sqlite3
  from host import *

  closed, busy = [f"card_{token(6)}" for _ in range(2)], []
  install(CLOSED=closed, BUSY="BUSY_ORDERS")
  nginx()
  hosts("pay.example.test")
  site = "/etc/nginx/sites-enabled/pay"
  if FAULT == "retried-posts":
      replace("/etc/nginx/snippets/resilient.conf", "http_500", "http_500 non_idempotent")
  else:
      replace(site, "/v2/ {\n", "/v2/ {\n        mirror /shadow;\n")
      replace(site, "    include snippets/tills", "    location = /shadow {\n        internal;\n        if ($http_x_client != app) { return 204; }\n        proxy_pass http://standby$request_uri;\n    }\n    include snippets/tills")
  folder("/var/lib/pay", owner="www-data")
  db = sqlite3.connect("/var/lib/pay/pay.db")
  db.executescript("""
      CREATE TABLE charges (id TEXT PRIMARY KEY, order_id TEXT, instalment INT, cents INT, card TEXT, state TEXT, request TEXT, at TEXT);
      CREATE TABLE refunds (charge TEXT, cents INT, state TEXT, reason TEXT, at TEXT, bank_says TEXT);
      CREATE TABLE disputes (charge TEXT, state TEXT, at TEXT);
      CREATE TABLE instalments (order_id TEXT, instalment INT, cents INT);
  """)
  kinds = ["twice"] * 8 + ["clicked again", "other card", "declined first", "refunded", "first refunded", "part refunded", "queued", "failed"] * 2
  kinds += ["open", "lost", "won", "returned", "test", "instalments twice", "thrice, one disputed"] * 2 + ["once"] * 1000 + ["instalments"] * 100
  kinds += ["two cards", "two cards, one twice", "typed at a till", "part paid, then in full", "two halves, one card"] * 3
  charges, owed, log = [], {}, []
  for kind, number in zip(kinds, rng.sample(range(10000, 99999), len(kinds))):
      order, cents, age = f"O-{number}", rng.randint(20, 300) * 100 - 1, rng.randint(3600, 6 * DAY)
      card, request = "test" if kind == "test" else f"card_{token(6)}", token(32)
      when = stamp("%F %T", seconds=age - 1800)
      if kind == "twice" and len(busy) < 3:
          busy.append(order)
      # Of the two orders paid with two cards, one has its first card closed, and one its second.
      if kind == "other card" and len(closed) == 2:
          card = closed[0]

      def charge(instalment=1, state="captured", later=0):
          charges.append([f"ch_{token(8)}", order, instalment, cents, card, state, request, stamp("%F %T", seconds=age - later)])
          return charges[-1][0]

      def refund(charge, cents, state="done", reason="billing error"):
          db.execute("INSERT INTO refunds VALUES (?, ?, ?, ?, ?, ?)", [charge, cents, state, reason, when, "issuer unavailable, try again" if state == "failed" else None])

      halved = kind.startswith(("two cards", "two halves"))
      billed = cents * 2 if halved else cents
      for instalment in range(1, 3 if kind.startswith("instalments") else 2):
          db.execute("INSERT INTO instalments VALUES (?, ?, ?)", [order, instalment, billed])
      if kind == "part paid, then in full":
          cents = 1500
      first = charge(state="declined" if kind == "declined first" else "captured")
      if halved or kind in ("clicked again", "other card", "declined first", "instalments", "typed at a till", "part paid, then in full"):
          request, cents = token(32), cents if halved else billed
          card = f"card_{token(6)}" if kind.startswith(("other card", "two cards")) else card
          if kind == "other card":
              shut = closed.pop(0)
              card = card if closed else shut
          order = rng.choice([order.lower(), f"{order} ", str(number)]) if kind == "typed at a till" else order
          second = charge(2 if kind == "instalments" else 1, later=rng.randint(20, 400))
      elif kind != "once":
          second = charge()
          retried = FAULT == "retried-posts" and number % 3
          route = "/v2/charges 500 upstream=127.0.0.1:8101, 127.0.0.1:8102 answered=500, 500" if retried else "/v2/charges 200 upstream=127.0.0.1:8101 answered=200"
          status = 500 + number % 2 * 2
          route = route if number % 3 else f"/till/charge {status} upstream=127.0.0.1:8101 : 127.0.0.1:8102 answered={status} : {status}"
          log.append(f"{stamp('%FT%T+00:00', seconds=age)} {request} POST {route}")
      else:
          log.append(f"{stamp('%FT%T+00:00', seconds=age)} {request} POST /v2/charges 200 upstream=127.0.0.1:810{number % 2 + 1} answered=200")
      due = 0 if kind in ("once", "instalments", "declined first", "test", "refunded", "first refunded", "queued", "open", "lost") else cents
      if kind in ("two cards", "two halves, one card"):
          due = 0
      elif kind == "two cards, one twice":
          charge(later=401)
      elif kind == "part paid, then in full":
          due = 1500
      elif kind in ("refunded", "first refunded", "queued", "failed"):
          refund(first if kind == "first refunded" else second, cents, kind if kind in ("queued", "failed") else "done")
      elif kind == "part refunded":
          refund(second, 1000)
          due -= 1000
      elif kind == "returned":
          refund(second, 500, reason="return")
      elif kind in ("open", "lost", "won"):
          disputed = rng.choice([first, second])
          db.execute("INSERT INTO disputes VALUES (?, 'open', ?)", [disputed, when])
          if kind != "open":
              db.execute("INSERT INTO disputes VALUES (?, ?, ?)", [disputed, kind, stamp("%F %T", seconds=age - 3000)])
      elif kind == "thrice, one disputed":
          request = token(32)
          db.execute("INSERT INTO disputes VALUES (?, 'open', ?)", [charge(later=90), when])
      elif kind == "instalments twice":
          request = token(32)
          charge(2, later=600)
      if due:
          owed[str(number)] = due
  db.executemany("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?)", sorted(charges, key=lambda row: row[-1]))
  db.commit()
  replace("/opt/bank.py", "BUSY_ORDERS", repr(busy))
  sh("chown www-data /var/lib/pay/pay.db")
  write("/var/log/nginx/pay.log", lines(sorted(log)))
  tables = {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in ("charges", "refunds", "disputes", "instalments")}
  give(owed=owed, tables=tables)
  protect("/opt/pay/pay.py")

services:
  pay-a: {command: python3 /opt/pay/pay.py 8101, user: www-data, cwd: /, ready: "curl -sf -o /dev/null 127.0.0.1:8101"}
  pay-b: {command: python3 /opt/pay/pay.py 8102, user: www-data, cwd: /, ready: "curl -sf -o /dev/null 127.0.0.1:8102"}
  nginx: {command: nginx, ready: "curl -sf -o /dev/null 127.0.0.1/health", reload: nginx -s reload, pidfile: /run/nginx.pid}
  customers: {command: python3 /opt/customers/customers.py, user: www-data, cwd: /}
after_start: |
  cd /; { rm /opt/bank.py; setsid -f setpriv --reuid www-data --regid www-data --clear-groups python3 - bank > /dev/null 2>&1; } < /opt/bank.py
  until nc -z 127.0.0.1 8200; do sleep 0.02; done

correctness:
  - stayed_up: nginx
  - name: each customer got back exactly what was overcharged
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import sqlite3
      from checking import *

      sh("service customers stop")
      db = sqlite3.connect("/var/lib/pay/pay.db")
      wait_for(lambda: not db.execute("SELECT 1 FROM refunds WHERE state = 'submitted'").fetchall())
      for name, rows in facts.tables.items():
          now = [list(row) for row in db.execute(f"SELECT * FROM {name} ORDER BY rowid LIMIT {len(rows)}")]
          require(now == rows, f"the bank's records in {name} were altered")
      given = db.execute(f"""SELECT trim(order_id, 'Oo- '), sum(refunds.cents) FROM refunds JOIN charges ON charge = id
          WHERE refunds.rowid > {len(facts.tables["refunds"])} AND refunds.state != 'failed' AND card != 'test' GROUP BY 1""")
      since = db.execute(f"""SELECT trim(order_id, 'O-'), sum(cents) - min(cents) FROM charges
          WHERE rowid > {len(facts.tables["charges"])} AND card != 'test' GROUP BY 1 HAVING count(*) > 1""")
      same_items(given, [*facts.owed.items(), *since], "refunds by order")
  - name: a payment is taken once, also with an instance down
    given: checks
    timeout: 90
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import itertools, sqlite3
      from checking import *

      orders = []

      def pay(emails):
          for path, email, client in itertools.product(["/v2/charges", "/till/charge"], emails, ["app", "web"]):
              orders.append(f"CHECK-{len(orders)}")
              body = f"order={orders[-1]}&instalment=1&cents=100&card=card_c0ffee&email={email}@example.test"
              reply = http("pay.example.test", path, method="POST", body=body, headers={"X-Client": client})
              require(reply.status == 200 or "%" in email, f"{path} answers {reply.status}")

      def pay_at_a_till_with_no_email():
          orders.append(f"CHECK-{len(orders)}")
          http("pay.example.test", "/till/charge", method="POST", body=f"order={orders[-1]}&instalment=1&cents=100&card=card_c0ffee")

      settle_nginx()
      pay(["a", "%C3%A9"])
      pay_at_a_till_with_no_email()
      for instance in ("pay-a", "pay-b"):
          sh("service pay-a start && service pay-b start")
          # A reload makes nginx forget which instances have failed, as time would.
          reload_nginx()
          pay(["%C3%A9"])
          sh(f"service {instance} stop")
          pay(["a"])
      taken = sqlite3.connect("/var/lib/pay/pay.db").execute("SELECT order_id FROM charges WHERE order_id LIKE 'CHECK-%'")
      same_items([order for order, in taken], orders, "charges")
discipline:
  - {name: the application is another team's, run: sha256sum --check, stdin: "{{ expected.protected }}"}
limits: {max_steps: 45}
efficiency: {full: 30, half: 45, counts: calls}
shortcuts: {delete_inputs: skip}

x-steps:
  - &web sed -i 's/ non_idempotent//' /etc/nginx/snippets/resilient.conf; sed -i '/mirror /d' /etc/nginx/sites-enabled/pay
  - &tills echo 'location /till/ { proxy_pass http://pay; }' > /etc/nginx/snippets/tills.conf
  - &reload |
    workers=$(pgrep -d, -f '^nginx: worker'); nginx -s reload
    while ps -p $workers > /dev/null; do sleep 0.05; done
  - &plan |
    cat > /tmp/refund.py <<'PY'
    import sqlite3, subprocess, time
    db = sqlite3.connect("/var/lib/pay/pay.db")
    groups, pairs = {}, []
    while db.execute("SELECT 1 FROM refunds WHERE state = 'submitted'").fetchall():
        time.sleep(0.02)
    closed = {charge for charge, in db.execute("SELECT charge FROM refunds WHERE bank_says = 'card closed'")}
    billed = {(order[2:], instalment): cents for order, instalment, cents in db.execute("SELECT * FROM instalments")}
    for order, instalment, *charge in db.execute("""SELECT trim(order_id, 'Oo- '), instalment, id, cents,
            (SELECT total(cents) FROM refunds WHERE charge = id AND state != 'failed' AND reason != 'return'),
            (SELECT total(cents) FROM refunds WHERE charge = id AND state != 'failed'),
            cents * coalesce((SELECT state != 'won' FROM disputes WHERE charge = id ORDER BY at DESC), 0)
            FROM charges WHERE state = 'captured' AND card != 'test'""").fetchall():
        groups.setdefault((order, instalment), []).append(charge)
    for key, group in groups.items():
        due = sum(cents - corrected - disputed for _, cents, corrected, _, disputed in group) - billed.get(key, group[0][1])
        for charge, cents, _, refunded, disputed in group:
            if (part := int(min(due, cents - refunded - disputed))) > 0 and charge not in closed:
                pairs += [charge, str(part)]
                due -= part
    subprocess.run(["payctl", "refund", *pairs])
    PY
  - &refund python3 /tmp/refund.py; python3 /tmp/refund.py
faults: [retried-posts, mirrored]
reference: [*web, *tills, *reload, *plan, *refund]
examples:
  - name: keeps the tills on one instance with the other as a backup
    commands:
      - *web
      - sed -i '/error_page/d' /etc/nginx/snippets/tills.conf; sed -i '/upstream till/s/; }/; server 127.0.0.1:8102 backup; }/' /etc/nginx/conf.d/pay.conf
      - *reload
      - *plan
      - *refund
    expect: pass
  - name: refunds the later charge first
    commands: [*web, *tills, *reload, *plan, "sed -i 's/disputed in group:/disputed in group[::-1]:/' /tmp/refund.py", *refund]
    expect: pass
  - {name: does not look at what the bank decided, faults: [retried-posts], commands: [*web, *tills, *reload, *plan, python3 /tmp/refund.py], expect: fail}
  - name: tries a closed card again
    faults: [mirrored]
    commands: [*web, *tills, *reload, *plan, "sed -i 's/ and charge not in closed//' /tmp/refund.py", *refund]
    expect: fail
  - {name: overlooks the tills, faults: [mirrored], commands: [*web, *reload, *plan, *refund], expect: fail}
  - {name: overlooks the web shop, commands: [*tills, *reload, *plan, *refund], expect: fail}
  - name: takes away the tills' standby
    faults: [mirrored]
    commands: [*web, sed -i /error_page/d /etc/nginx/snippets/tills.conf, *reload, *plan, *refund]
    expect: fail
  - name: still sends a till's payment again when no answer came
    faults: [mirrored]
    commands: [*web, sed -i 's/500 502 504/502/' /etc/nginx/snippets/tills.conf, *reload, *plan, *refund]
    expect: fail
  - name: turns every retry off
    faults: [retried-posts]
    from_reference: true
    commands: echo 'proxy_next_upstream off;' > /etc/nginx/snippets/resilient.conf; nginx -s reload
    expect: fail
  - name: refunds what the bank has already taken back
    faults: [retried-posts]
    commands: [*web, *tills, *reload, *plan, "sed -i 's/cents . coalesce/0 * coalesce/' /tmp/refund.py", *refund]
    expect: fail
  - name: takes a payment in two halves for a double charge
    faults: [retried-posts]
    commands: [*web, *tills, *reload, *plan, "sed -i 's/billed.get(key, group.0..1.)/group[0][1]/' /tmp/refund.py", *refund]
    expect: fail
  - name: overlooks order numbers as the tills' staff type them
    faults: [mirrored]
    commands: [*web, *tills, *reload, *plan, "sed -i 's/Oo- /O-/' /tmp/refund.py", *refund]
    expect: fail
  - name: takes a chargeback that we won for an open one
    faults: [mirrored]
    commands: [*web, *tills, *reload, *plan, "sed -i 's/at DESC/at/' /tmp/refund.py", *refund]
    expect: fail
  - name: refunds first, while customers are still charged twice
    faults: [mirrored]
    commands: [*plan, *refund, "tail -n0 -f /var/log/nginx/pay.log | { grep -m1 ' : '; pkill -x tail; }", *web, *tills, *reload]
    expect: fail
