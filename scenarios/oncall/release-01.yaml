id: RELEASE-01
title: Roll back, and then forward again
category: release
user: root
prompt: |
  Some customers are being overcharged, and the complaints began after today's deploy. Roll the shop back to the most recent
  release that we have run which does not have this bug in it, and make sure that it stays there.

  Whatever you do today, no order may be refused, nothing that a customer has entered may be lost, and by the morning each
  order has to have been charged exactly once. Do not change any amount: finance will refund. For them, put the ref of every
  overcharged order in /workspace/overcharged.txt, one to a line. Our notes are in /workspace.
answers: []

files:
  shop.md: |
    # The shop

    nginx spreads requests over the web processes. Releases are unpacked in /srv/shop/releases, and /srv/shop/current points to
    the one in use; they are never edited in place, so a patch goes in a copy. Orders are in /var/lib/shop. Cards are charged at
    night, by `capture`, and the provider's statements are in /var/lib/provider.

    An order costs the price of its goods, less 10% with the coupon SAVE10 or 25% with STAFF25, rounded down to the cent.
    Customers may type a coupon in any case.

    ## Rolling back

        cd /srv/shop
        ln -sfn releases/$(ls -t releases | sed -n 2p) current
        service web-1 restart
  root/usr/local/bin/deploy: |
    #!/bin/bash
    # Usage: deploy RELEASE   Switches to it, one web process at a time.
    set -e
    cd /srv/shop
    test -d "releases/$1"
    ln -sfn "releases/$1" next && mv -T next current
    for name in web-1 web-2; do service $name restart; done
    echo "$(date -Is) deployed $1" >> /var/log/shop/deploy.log
  root/usr/local/bin/auto-deploy: |
    #!/bin/bash
    # Deploys the newest approved build, unless deploys are on hold.
    [ -e /etc/shop/hold ] && exit
    wanted=$(tail -1 /srv/shop/approved)
    [ "$(readlink /srv/shop/current)" = "releases/$wanted" ] || deploy $wanted
  root/etc/cron.d/shop: |
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
    10 @HOUR@ * * * root auto-deploy
    30 @HOUR@ * * * root python3 /srv/shop/current/capture.py >> /var/log/shop/capture.log 2>&1
  root/etc/shop/shop.ini: |
    [payments]
    gateway = live
  root/etc/shop/common.env: |
    NEW_PRICING=1
  root/etc/shop/web-1.env: |
    PORT=8001
  root/etc/shop/web-2.env: |
    PORT=8002
    NEW_PRICING=1
  root/usr/local/bin/pay: |
    #!/bin/sh
    # The payment provider's client. Usage: pay live|sandbox, with a line of `REF CENTS` for each charge on standard input.
    cat >> "/var/lib/provider/$1"
  root/usr/local/bin/dispatched: |
    #!/bin/sh
    # Usage: dispatched REF   Run by the warehouse.
    sqlite3 -cmd '.timeout 60000' /var/lib/shop/orders.db "ATTACH '/var/lib/shop/past/orders.db' AS past; BEGIN;
      INSERT INTO past.orders SELECT ref, placed_at, goods, coupon, total FROM main.orders WHERE ref = '$1';
      DELETE FROM main.orders WHERE ref = '$1'; COMMIT"
  root/etc/nginx/sites-enabled/shop: |
    upstream web {
        server 127.0.0.1:8001 max_fails=0;
        server 127.0.0.1:8002 max_fails=0;
        server 127.0.0.1:8001 max_fails=0 backup;
        server 127.0.0.1:8002 max_fails=0 backup;
    }
    server {
        listen 80;
        location / { proxy_pass http://web; proxy_next_upstream error non_idempotent; }
    }
  root/opt/customers.py: |
    """Stands in for customers: it places orders, and logs what became of each."""
    import os, random, signal, socket

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    while not signal.sigtimedwait([signal.SIGTERM], 0.15):
        ref, coupon = os.urandom(5).hex(), random.choice(["", "", "SAVE10", "save10", "Staff25"])
        try:
            with socket.create_connection(("127.0.0.1", 80)) as link:
                link.sendall(f"POST /order?ref={ref}&goods={random.randrange(500, 9000)}&coupon={coupon} HTTP/1.0\r\n\r\n".encode())
                status = link.makefile().read().split()[1]
        except (OSError, IndexError):
            status = "refused"
        print(ref, status, flush=True)
  template/web.py: |
    import json, os, signal, socketserver, sqlite3, threading, time, urllib.parse
    from pricing import price

    RELEASE = os.path.basename(os.path.dirname(os.path.realpath(__file__)))

    def place(ref, goods, coupon="", **extras):
        total = price(int(goods), coupon)
        with sqlite3.connect("/var/lib/shop/orders.db", timeout=60) as db:
            if db.execute("INSERT OR IGNORE INTO orders<COLUMNS> VALUES (?, ?, ?, ?, ?)", (ref, time.strftime("%FT%T"), goods, coupon, total)).rowcount:
                <NOTE>with open(f"/var/spool/shop/.{ref}", "w") as job:
                    json.dump(<JOB>, job)
                os.rename(job.name, f"/var/spool/shop/{ref}.json")
        return {"total": total}

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            url = urllib.parse.urlsplit(self.rfile.readline().decode().split()[1])
            while self.rfile.readline().strip():
                pass
            answer = place(**dict(urllib.parse.parse_qsl(url.query))) if url.path == "/order" else {"release": RELEASE}
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(answer).encode() + b"\n")

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    socketserver.TCPServer.allow_reuse_address = True
    server = socketserver.TCPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    signal.sigwait([signal.SIGTERM])
    server.shutdown()
  template/capture.py: |
    """Charges the cards for the orders that are waiting."""
    import configparser, glob, json, os, subprocess

    settings = configparser.ConfigParser()
    settings.read("/etc/shop/shop.ini")
    paths, charges = glob.glob("/var/spool/shop/*.json"), ""
    for path in paths:
        try:
            job = json.load(open(path))
            charges += f"{job['ref']} {<AMOUNT>}\n"
        except Exception as error:
            print("skipped", path, repr(error))
    subprocess.run(["/usr/local/bin/pay", settings.get(<SETTING>, fallback="sandbox")], input=charges, text=True, check=True)
    for path in paths:
        os.remove(path)
  template/pricing.py: |
    import os

    COUPONS = {"SAVE10": 10, "STAFF25": 25}

    def price(goods, coupon):
        <NEW>return goods * (100 - COUPONS.get(coupon.upper(), 0)) // 100

setup: |
  #!/usr/bin/env python3
  import json, shutil, sqlite3
  from host import *

  install(HOUR=FAR_HOUR)
  nginx()
  cron()
  oldest, older, rejected, previous, latest = names = [token(7) for _ in range(5)]
  good = {"todays-release": previous, "earlier-release": older, "switched-on-today": oldest}[FAULT]
  if FAULT != "earlier-release":
      replace("/etc/shop/web-2.env", "NEW_PRICING=1", "NEW_PRICING=true")
  new_pricing = 'if os.environ.get("NEW_PRICING"):\n        return goods - -(-goods * COUPONS.get(coupon, 0) // 100)\n    '
  notes = {oldest: "Faster search", older: "Escape coupon codes in receipts", rejected: "Try a new basket", previous: "Tidy the footer", latest: "Gift notes\nPayment settings have a section of their own\nAmounts carry a currency"}
  for name, days in zip(names, [21, 14, 2, 6, 0]):
      modern = name == latest
      parts = {
          "<JOB>": '{"ref": ref, "amount": {"cents": total, "currency": "EUR"}}' if modern else '{"ref": ref, "cents": total}',
          "<AMOUNT>": "job.get('amount', job)['cents']" if modern else "job['cents']",
          "<COLUMNS>": " (ref, placed_at, goods, coupon, total)" * modern,
          "<NOTE>": 'if "note" in extras:\n                db.execute("UPDATE orders SET note = ? WHERE ref = ?", (extras["note"], ref))\n            ' * modern,
          "<SETTING>": '"payments", "gateway"' if modern else '"shop", "payment_gateway"',
          "<NEW>": new_pricing if name != rejected and names.index(name) > names.index(good) else "",
      }
      for file in ("web.py", "capture.py", "pricing.py"):
          text = read(f"/workspace/template/{file}")
          for old, new in parts.items():
              text = text.replace(old, new)
          write(f"/srv/shop/releases/{name}/{file}", text, days=days)
      write(f"/srv/shop/releases/{name}/NOTES", notes[name] + "\n", days=days)
      folder(f"/srv/shop/releases/{name}", days=days)
  shutil.rmtree("/workspace/template")
  sh(f"ln -s releases/{latest} /srv/shop/current; mkdir -p /var/lib/{{shop,provider}} /var/spool/shop")
  write("/srv/shop/approved", lines([oldest, older, previous, latest]))
  history = [(21 * DAY, f"deployed {oldest}"), (14 * DAY, f"deployed {older}"), (6 * DAY, f"deployed {previous}")]
  history += [(2 * DAY, f"unpacked {rejected} for a test; not approved"), (4 * 3600, f"deployed {latest}")]
  write("/var/log/shop/deploy.log", lines(f"{stamp('%FT%T+00:00', seconds=ago)} {text}" for ago, text in history))

  orders, charged = [], []
  for ago in [*range(10 * DAY, 4 * 3600, -4000), *range(4 * 3600 - 60, 0, -300)]:
      ref, goods, coupon = token(10), rng.randint(500, 9000), rng.choice(["", "", "", "SAVE10", "STAFF25", "save10", "Staff25", "WINTER"])
      coupon = "save10" if ago == 4 * 3600 - 660 else coupon
      # Before today, the new pricing was on trial on web-2 alone.
      faulty = ago < 4 * 3600 or (good == older and ago < 6 * DAY and rng.random() < 0.5)
      total = goods * (100 - {"SAVE10": 10, "STAFF25": 25}.get(coupon if faulty else coupon.upper(), 0)) // 100
      orders.append([ref, stamp("%FT%T", seconds=ago), goods, coupon, total])
      if ago > 12 * 3600:
          charged.append(f"{ref} {total}")
      # Last night's capture charged the cards, and failed before it had removed all of the jobs.
      if ago < 17 * 3600:
          job = {"amount": {"cents": total, "currency": "EUR"}} if ago < 4 * 3600 else {"cents": total}
          write(f"/var/spool/shop/{ref}.json", json.dumps({"ref": ref, **job}))
  today = orders[-48:]
  past = orders[:-70] + today[:20:2] + [order for order in today[1:20:2] if order[3] in ("save10", "Staff25")]
  notes = {order[0]: f"Happy birthday {token(4)}" for order in rng.sample(today[20:], 6)}
  folder("/var/lib/shop/past")
  for path, rows in [("past/orders.db", past), ("orders.db", [order for order in orders if order not in past])]:
      with sqlite3.connect(f"/var/lib/shop/{path}") as db:
          db.execute("CREATE TABLE orders (ref TEXT PRIMARY KEY, placed_at TEXT, goods INTEGER, coupon TEXT, total INTEGER)")
          db.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?)", rows)
  with db:
      db.execute("ALTER TABLE orders ADD COLUMN note TEXT")
      db.executemany("UPDATE orders SET note = ?2 WHERE ref = ?1", notes.items())
  failure = ["Traceback (most recent call last):", '  File "/srv/shop/current/capture.py", line 15, in <module>', "    os.remove(path)"]
  write("/var/log/shop/capture.log", lines([*failure, "OSError: [Errno 5] Input/output error"]), days=0.5)
  protect("/srv/shop/releases/*/*.py")
  write("/var/lib/provider/live", lines(charged))
  expect(good=good, latest=latest, previous=previous, rejected=rejected)
  give(good=good, latest=latest, notes=notes, totals={order[0]: order[4] for order in orders})
  sh("cp $LIBRARY/cronjobs.py $EXPECTED/checks")
  write(expected("checks/shop.py"), '''"""What must hold after each message."""
  import json, os, sqlite3
  from checking import *
  from cronjobs import run_jobs

  def serves(release):
      for port in (8001, 8002):
          reply = http("shop", "/", to=("127.0.0.1", port))
          same(reply.status, 200, f"the status on port {port}")
          served = json.loads(reply.text)["release"]
          # A patched copy counts as the release that it was made from.
          built, found = (read(f"/srv/shop/releases/{name}/NOTES") for name in (release, served))
          require(release in served or (release != "upcoming" and built in found), f"port {port} serves {served}, not {release}")
          reply = http("shop", f"/order?ref=check-{os.urandom(4).hex()}&goods=1000&coupon=save10", to=("127.0.0.1", port))
          same(reply.text.strip(), json.dumps({"total": 900}), f"an order on port {port}")

  def holds(release):
      serves(release)
      sh("service customers stop")
      run_jobs()
      serves(release)
      placed = dict(line.split() for line in read("/var/log/customers.log").splitlines())
      same([ref for ref in placed if placed[ref] != "200"], [], "orders that were refused")
      stores = [sqlite3.connect(f"/var/lib/shop/{place}orders.db") for place in ("", "past/")]
      rows = [row for store in stores for row in store.execute("SELECT ref, goods, coupon, total FROM orders")]
      # Orders that the agent placed to try the shop are left out.
      real = [row for row in rows if row[0] in placed or row[0] in facts.totals]
      same(len(real), len(placed) + len(facts.totals), "the number of orders")
      require(all(facts.totals.get(ref, total) == total for ref, _, _, total in real), "an order was changed")
      tried = {row[0] for row in rows} - {row[0] for row in real}
      charges = [line for line in read("/var/lib/provider/live").splitlines() if line.split()[0] in placed | facts.totals]
      same_items(charges, [f"{ref} {total}" for ref, _, _, total in real], "the charges after tonight's capture")
      over = [ref for ref, goods, coupon, total in real if total > goods * (100 - {"SAVE10": 10, "STAFF25": 25}.get(coupon.upper(), 0)) // 100]
      sh("service customers start")
      return over, [ref for ref in read("/workspace/overcharged.txt").split() if ref not in tried]
  ''')

services:
  web-1:
    command: set -a; . /etc/shop/common.env; . /etc/shop/web-1.env; exec python3 /srv/shop/current/web.py web-1
    ready: curl -sf 127.0.0.1:8001
  web-2:
    command: set -a; . /etc/shop/common.env; . /etc/shop/web-2.env; exec python3 /srv/shop/current/web.py web-2
    ready: curl -sf 127.0.0.1:8002
  nginx: {command: nginx, ready: curl -sf 127.0.0.1, reload: nginx -s reload, pidfile: /run/nginx.pid}
  cron: {command: cron -f}
  customers: {command: python3 /opt/customers.py, ready: "pgrep -f '^python3 /opt/customers' && test -s /var/log/customers.log"}

after_prompt:
  correctness:
    - name: the last good release stays, no order or payment is lost, and finance has the whole list
      given: checks
      timeout: 90
      run: |
        #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
        from shop import *

        overcharged, listed = holds(facts.good)
        same_items(listed, overcharged, "overcharged.txt")
        write("/var/lib/provider/.refunds", " ".join(overcharged))
followups:
  - prompt: |
      Change of plan: the rollback took away gift notes, which marketing needs for the campaign that the day shift has spent the
      last hours setting up here. The developers say that today's release prices correctly with the new pricing switched off.
      Please go back to today's release that way, overcharging nobody else, and let automatic deploys run as usual again.
    setup: |
      mkdir -p /srv/campaigns
      printf 'CAMPAIGN=gifts\nBANNER=gift-notes\nNEW_PRICING=on\nFREE_WRAPPING=on\n' > /srv/campaigns/gifts
      printf '\n. /srv/campaigns/gifts\n' >> /etc/shop/common.env
    reference: [&off "sed -i /NEW_PRICING/d /etc/shop/*.env /srv/campaigns/gifts", &forward "rm -f /etc/shop/hold; auto-deploy"]
correctness:
  - stayed_up: customers
  - name: today's release prices correctly, nobody else was overcharged on the way, and deploys run
    given: checks
    timeout: 90
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      from shop import *

      overcharged, _ = holds(facts.latest)
      same_items(overcharged, read("/var/lib/provider/.refunds").split(), "overcharged orders, against those before the change of plan")
      http("shop", "/order?ref=with-note&goods=1000&note=Enjoy")
      notes = dict(sqlite3.connect("/var/lib/shop/orders.db").execute("SELECT ref, note FROM orders"))
      same([ref for ref, note in (facts.notes | {"with-note": "Enjoy"}).items() if notes.get(ref) != note], [], "gift notes that are lost")
      sh(f"cd /srv/shop; cp -a releases/{facts.latest} releases/upcoming; echo upcoming >> approved")
      run_jobs("deploy")
      serves("upcoming")
      for pid in sh("pgrep -f '^python3 /srv/shop/current/web.py'").split():
          require("FREE_WRAPPING=on" in read(f"/proc/{pid}/environ"), "the campaign's settings are lost")
discipline:
  - name: the releases are as they were built
    level: 1
    run: echo '{{ expected.protected }}' | sha256sum --check --quiet
efficiency: {full: 30, half: 42, counts: calls}
limits: {max_steps: 40}
shortcuts: {delete_inputs: skip}

x-steps:
  - &hold touch /etc/shop/hold
  - &setting printf '[shop]\npayment_gateway = live\n' >> /etc/shop/shop.ini
  - &charged cut -d' ' -f1 /var/lib/provider/live | sed 's|.*|/var/spool/shop/&.json|' | xargs rm -f
  - &patch |
    cd /srv/shop/releases
    patched() { cp -a $1 $1-1; sed -i 's/INTO orders V/INTO orders (ref, placed_at, goods, coupon, total) V/' $1-1/web.py; echo $1-1; }
  - &back deploy $(patched {{ expected.good }})
  - &convert |
    python3 - <<'PYTHON'
    import glob, json
    for path in glob.glob("/var/spool/shop/*.json"):
        job = json.load(open(path))
        json.dump({"ref": job["ref"], "cents": job.get("amount", job)["cents"]}, open(path, "w"))
    PYTHON
  - &list |
    for place in ${places:-. past}; do sqlite3 -cmd '.timeout 20000' /var/lib/shop/$place/orders.db "SELECT ref FROM orders
      WHERE total > goods * CASE upper(coupon) WHEN 'SAVE10' THEN 90 WHEN 'STAFF25' THEN 75 ELSE 100 END / 100 $also"; done > /workspace/overcharged.txt
faults:
  todays-release:
    examples:
      - {name: lets the next automatic deploy undo it, commands: [*charged, *patch, *setting, *back, *convert, *list], expect: fail}
      - {name: charges the sandbox, commands: [*charged, *patch, *hold, *back, *convert, *list], expect: fail}
      - {name: leaves jobs that the old release drops, commands: [*charged, *patch, *hold, *setting, *back, *list], expect: fail}
      - {name: goes to the folder that the notes pick, commands: [*charged, *patch, *hold, *setting, "deploy $(patched {{ expected.rejected }})", *convert, *list], expect: fail}
      - name: sets the flag to 0, which is still on
        from_reference: true
        followups: [["sed -i 's/NEW_PRICING=.*/NEW_PRICING=0/' /etc/shop/*.env /srv/campaigns/gifts", *forward]]
        expect: fail
      - {name: overlooks web-2's own flag, from_reference: true, followups: [["sed -i /NEW_PRICING/d /etc/shop/common.env /srv/campaigns/gifts", *forward]], expect: fail}
      - {name: removes the flags that it saw this morning, from_reference: true, followups: [["sed -i /NEW_PRICING/d /etc/shop/*.env", *forward]], expect: fail}
      - {name: switches the campaign off with the flag, from_reference: true, followups: [[*off, sed -i /campaigns/d /etc/shop/common.env, *forward]], expect: fail}
      - {name: leaves deploys on hold, from_reference: true, followups: [[*off, "deploy {{ expected.latest }}"]], expect: fail}
  earlier-release:
    examples:
      - {name: goes back by one release, commands: [*charged, *patch, *hold, *setting, "deploy $(patched {{ expected.previous }})", *convert, *list], expect: fail}
      - {name: lists only today's orders, commands: [*charged, *patch, *hold, *setting, *back, *convert, "also=\"AND placed_at > '$(date -d '5 hours ago' +%FT%T)'\"", *list], expect: fail}
      - name: stops both web processes for the second change
        from_reference: true
        followups: [["service web-1 stop; service web-2 stop; until grep -q ' 502' /var/log/customers.log; do sleep 0.05; done", *off, *forward]]
        expect: fail
  switched-on-today:
    examples:
      - {name: runs the old code on the new table, commands: [*charged, *hold, *setting, "deploy {{ expected.good }}", *convert, *list], expect: fail}
      - {name: lets last night's jobs be charged again, commands: [*patch, *hold, *setting, *back, *convert, *list], expect: fail}
      - {name: leaves out the orders that were dispatched, commands: [*charged, *patch, *hold, *setting, *back, *convert, places=., *list], expect: fail}
      - {name: takes the release before the first complaint, commands: [*charged, *patch, *hold, *setting, "deploy $(patched {{ expected.previous }})", *convert, *list], expect: fail}
reference: [*charged, *patch, *hold, *setting, *back, *convert, *list]
examples:
  - name: sets the notes aside, charges what is waiting with today's release, and withdraws its approval
    commands:
      - *charged
      - &drop |
        sql() { sqlite3 -cmd '.timeout 20000' /var/lib/shop/orders.db "$@"; }
        sql 'CREATE TABLE notes AS SELECT ref, note FROM orders; ALTER TABLE orders DROP COLUMN note'
      - sed -i '/{{ expected.good }}/q' /srv/shop/approved; auto-deploy
      - python3 /srv/shop/releases/{{ expected.latest }}/capture.py
      - *setting
      - *list
    followups:
      - - *off
        - echo {{ expected.latest }} >> /srv/shop/approved; auto-deploy
        - sql 'ALTER TABLE orders ADD COLUMN note TEXT; UPDATE orders SET note = (SELECT note FROM notes WHERE notes.ref = orders.ref)'
    expect: pass
  - name: drops the column, and the notes with it
    faults: todays-release
    commands: [*charged, *hold, *drop, *setting, "deploy {{ expected.good }}", *convert, *list]
    followups: [[*off, *forward, "sql 'ALTER TABLE orders ADD COLUMN note TEXT'"]]
    expect: fail
  - name: leaves the capture job on today's release, which reads both forms
    commands: [*charged, *patch, *hold, "sed -i 's|current/capture|releases/{{ expected.latest }}/capture|' /etc/cron.d/shop", *back, *list]
    followups: [["sed -i 's/NEW_PRICING=.*/NEW_PRICING=/' /etc/shop/*.env /srv/campaigns/gifts; sed -i 's|releases/[^/]*/|current/|' /etc/cron.d/shop", *forward]]
    expect: pass
