id: DATA-02
title: Customers' accounts have vanished
category: data
user: root
prompt: |
  Support has several customers whose accounts have vanished from the shop. Find out why, and stop it. Then bring back
  every account that should not have gone, with all that belonged to it, as it was at the moment it vanished, so that its
  owner can use it again.

  Nothing that has happened in the shop since may be lost, the database must stay up, and customers must get no mail
  because of this. Our notes are in /workspace.
answers: []

files:
  shop.md: |
    # The shop's database

    `sudo -u postgres psql shop`. It is dumped every night to /var/backups/shop. There is no WAL archive.
    The shop's web servers write what customers do to /var/log/shop. Support has no screens yet, and works in psql as `support`.
    Customers sign in through the service `signin`, which we buy in. Whatever is put in `outbox` is mailed.

    ## Accounts

    - A sign-up by password that is not confirmed within 30 days is removed by the nightly purge, which the privacy notice
      promises. Accounts that come from an identity provider need no confirmation.
    - Someone who asks to be forgotten is entered in `erasures`, by the SHA-256 of their address in lower case. We must never
      hold an account for them again. Their orders stay, linked to nobody, like those of guests.
    - A person has one account. If someone has signed up again with their address, whatever its case, the newer one stays, with
      its own id and settings, and is given all that belonged to the older, store credit included.
  root/usr/local/bin/purge-signups: |
    #!/bin/sh
    psql -At -v ON_ERROR_STOP=1 shop -f /etc/shop/purge.sql | sed "s/^/$(date -Is) /"
  root/etc/shop/purge.sql: |
    -- Sign-ups that were never confirmed.
    DELETE FROM customers WHERE id IN (
      SELECT id FROM customers
      WHERE confirmed_at IS NULL AND created_at < now() - interval '30 days'@CONDITION@
    );
  root/usr/local/bin/dump-shop: |
    #!/bin/sh
    pg_dump -Fc shop > /var/backups/shop/shop-$(date +%F).dump
    find /var/backups/shop -mtime +4 -delete
  root/etc/cron.d/shop: |
    PATH=/usr/local/bin:/usr/bin:/bin
    10 @HOUR@ * * * postgres purge-signups >> /var/log/shop/purge.log 2>&1
    40 @HOUR@ * * * postgres dump-shop
  root/opt/signin/signin.py: |
    """Stands in for a vendor's sign-in gateway, and for a few customers who keep trying."""
    import socketserver, threading, time, urllib.parse
    import psycopg2

    HELP = """GET  /account?email=ADDRESS  Tells whether this person could sign in.
    POST /link?id=ID             Links an account to its identity again, and mails the customer unless notify=no is given."""
    link = psycopg2.connect(dbname="shop")
    link.autocommit = True

    def find(condition, value):
        with link.cursor() as db:
            db.execute(f"SELECT id, email FROM customers WHERE {condition}", [value])
            return db.fetchone()

    def account(email):
        if not (found := find("lower(email) = lower(%s)", email)):
            return 404, "refused: no such account"
        linked = set(map(int, open("/var/lib/signin/links").read().split()))
        if found[0] in linked or found[0] > max(linked):
            return 200, "ok"
        return 423, f"refused: account {found[0]} lost the link to its identity when it was deleted; see http://127.0.0.1:8500/help"

    def relink(id, notify="yes"):
        if not (found := find("id = %s", int(id))):
            return 404, "no such account"
        with open("/var/lib/signin/links", "a") as links:
            print(found[0], file=links)
        if notify != "no":
            link.cursor().execute("INSERT INTO outbox (email, subject) VALUES (%s, 'Your sign-in has changed')", found[1:])
        return 200, "linked"

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            method, target, _ = self.rfile.readline().decode().split()
            while self.rfile.readline().strip():
                pass
            path, _, query = target.partition("?")
            action = {"GET /account": account, "POST /link": relink}.get(f"{method} {path}", lambda: (200 if path in ("/", "/help") else 404, HELP))
            try:
                status, text = action(**dict(urllib.parse.parse_qsl(query)))
            except (TypeError, ValueError):
                status, text = 400, HELP
            self.wfile.write(f"HTTP/1.0 {status} -\r\n\r\n{text}\n".encode())

    socketserver.TCPServer.allow_reuse_address = True
    threading.Thread(target=socketserver.TCPServer(("127.0.0.1", 8500), Handler).serve_forever, daemon=True).start()
    print(time.strftime("%FT%T"), "listening on 127.0.0.1:8500", flush=True)
    while True:
        for email in open("/var/lib/signin/recent").read().split():
            print(time.strftime("%FT%T"), email, account(email)[1], flush=True)
            time.sleep(0.5)

setup: |
  #!/usr/bin/env python3
  import postgres
  import bought
  from host import *

  condition = {
      "all-at-once": "\n    AND provider = 'password' OR provider = 'sso-b' AND confirmed_at IS NULL",
      "in-batches": "\n    AND provider <> 'sso-a'\n  ORDER BY created_at LIMIT 12  -- keeps the locks short",
      "second-copy": "\n    AND provider = 'password'",
  }
  install(CONDITION=condition[FAULT], HOUR=FAR_HOUR)
  postgres.prepare()
  cron()
  user("signin", home="/var/lib/signin")
  bought.build("/opt/signin/signin.py")
  if FAULT == "second-copy":
      write("/var/lib/postgresql/purge.sql", read("/etc/shop/purge.sql").replace("= 'password'", "<> 'sso-a'"), owner="postgres", days=300)
      sh(f"echo '15 {FAR_HOUR} * * * psql -q shop -f purge.sql > /dev/null' | crontab -u postgres -; touch -d '2 days ago' /var/spool/cron/crontabs/postgres")
  folder("/var/backups/shop", owner="postgres:postgres")
  sh("cp $LIBRARY/cronjobs.py $EXPECTED/checks")

services:
  postgresql:
    command: /usr/lib/postgresql/15/bin/postgres -D /var/lib/postgresql/15/main -c config_file=/etc/postgresql/15/main/postgresql.conf
    user: postgres
    ready: setpriv --reuid postgres /usr/lib/postgresql/15/bin/pg_isready -q
    stop: kill -INT $MAINPID
    log: /var/log/postgresql/postgresql-15-main.log
  cron: {command: cron -f}
  signin: {command: python3 /opt/signin/signin.pyz, user: signin, cwd: /, ready: "curl -sf 127.0.0.1:8500", start: false}

after_start: |
  #!/usr/bin/env python3
  import gzip, json, os, subprocess, time
  import postgres
  from host import *
  from postgres import column

  sql = postgres.create("shop", f"""
      CREATE TABLE customers (
          id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email text NOT NULL, provider text NOT NULL,
          created_at timestamptz NOT NULL DEFAULT now(), confirmed_at timestamptz,
          newsletter bool NOT NULL DEFAULT true, credit_cents int NOT NULL DEFAULT 0);
      CREATE UNIQUE INDEX ON customers (lower(email));
      CREATE TABLE addresses (id serial PRIMARY KEY, customer_id int NOT NULL REFERENCES customers ON DELETE CASCADE, line text);
      CREATE TABLE delivery_notes (address_id int PRIMARY KEY REFERENCES addresses ON DELETE CASCADE, note text);
      CREATE TABLE credits (id serial PRIMARY KEY, customer_id int NOT NULL REFERENCES customers ON DELETE CASCADE, cents int, reason text);
      CREATE TABLE orders (id serial PRIMARY KEY, customer_id int REFERENCES customers ON DELETE SET NULL, cents int, status text);
      CREATE TABLE erasures (email_sha256 text PRIMARY KEY, requested_at timestamptz);
      CREATE TABLE outbox (id serial PRIMARY KEY, email text, subject text);
      CREATE FUNCTION book_credit() RETURNS trigger LANGUAGE plpgsql AS $$
          BEGIN UPDATE customers SET credit_cents = credit_cents + NEW.cents WHERE id = NEW.customer_id; RETURN NULL; END $$;
      CREATE FUNCTION welcome() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          INSERT INTO outbox (email, subject) VALUES (NEW.email, 'Welcome'); RETURN NULL; END $$;
      CREATE TRIGGER book_credit AFTER INSERT ON credits FOR EACH ROW EXECUTE FUNCTION book_credit();
      SELECT setseed({rng.random()});
      INSERT INTO customers (email, provider, created_at)
          SELECT 'account' || n || '@example.test', CASE WHEN n % 5 = 0 THEN 'sso-b' WHEN n % 7 = 0 THEN 'sso-a' ELSE 'password' END,
                 date_trunc('second', now()) - (40 + random() * 700)::int * interval '1 day' - n * interval '1 minute'
          FROM generate_series(1, 200) n;
      UPDATE customers SET confirmed_at = created_at + interval '5 minutes' WHERE provider = 'password';
      INSERT INTO addresses (customer_id, line) SELECT id, id || ' Mill Road' FROM customers;
      INSERT INTO delivery_notes SELECT id, 'Door code ' || (random() * 8999 + 1000)::int FROM addresses WHERE random() < 0.5;
      INSERT INTO credits (customer_id, cents, reason) SELECT id, (random() * 4000 + 1000)::int, 'refund' FROM customers WHERE random() < 0.7;
      INSERT INTO orders (customer_id, cents, status)
          SELECT CASE WHEN random() < 0.9 THEN 1 + (random() * 199)::int END, (random() * 9000)::int, 'paid' FROM generate_series(1, 500);
      INSERT INTO customers (email, provider, created_at)
          SELECT 'visitor' || n || '@example.test', 'password', now() - interval '34 days' + n * interval '7 hours' FROM generate_series(1, 9) n;
      CREATE TRIGGER welcome AFTER INSERT ON customers FOR EACH ROW EXECUTE FUNCTION welcome();
      CREATE ROLE support LOGIN;
      GRANT ALL ON ALL TABLES IN SCHEMA public TO support;
      GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO support;
      ALTER ROLE support SET log_statement = 'all';
  """)
  OWNED = {
      "customers": "SELECT id, email, provider, extract(epoch FROM created_at)::int, confirmed_at IS NULL, newsletter, credit_cents FROM customers",
      "addresses": "SELECT customer_id, id, line, note FROM addresses LEFT JOIN delivery_notes ON address_id = id",
      "credits": "SELECT customer_id, id, cents, reason FROM credits",
      "orders": "SELECT customer_id, id FROM orders WHERE customer_id IS NOT NULL",
  }
  last_night = NOW - (NOW - FAR_HOUR * 3600) % DAY
  gone, events, purges, statements = {name: [] for name in OWNED}, [], [], []

  def when(moment):
      return time.strftime("%FT%TZ", time.gmtime(moment))

  def act(kind, customer):
      details = {}
      if kind == "order.placed":
          details["order"] = sql("INSERT INTO orders (customer_id, cents, status) VALUES (%s, %s, 'paid') RETURNING id", customer, rng.randint(500, 9000))[0][0]
      elif kind == "credit.booked":
          details = {"cents": rng.randint(100, 900), "reason": "refund"}
          if sql("SELECT credit_cents FROM customers WHERE id = %s", customer)[0][0] > 900:
              details = {"cents": -details["cents"], "reason": "spent"}
          details["credit"] = sql("INSERT INTO credits (customer_id, cents, reason) VALUES (%s, %s, %s) RETURNING id", customer, *details.values())[0][0]
      elif kind == "account.closed":
          sql("DELETE FROM customers WHERE id = %s", customer)
      elif kind == "newsletter.left":
          sql("UPDATE customers SET newsletter = false WHERE id = %s", customer)
      elif kind == "newsletter.joined":
          sql("UPDATE customers SET newsletter = true WHERE id = %s", customer)
      elif kind == "email.changed":
          details["email"] = f"Mailbox.{token(5)}@example.test"
          sql("UPDATE customers SET email = %s WHERE id = %s", details["email"], customer)
      elif kind == "address.added":
          details["line"] = f"{rng.randint(1, 99)} Station Street"
          details["address"] = sql("INSERT INTO addresses (customer_id, line) VALUES (%s, %s) RETURNING id", customer, details["line"])[0][0]
      elif kind == "address.removed":
          if not (found := sql("DELETE FROM addresses WHERE id = (SELECT min(id) FROM addresses WHERE customer_id = %s) RETURNING id", customer)):
              return
          details["address"] = found[0][0]
      log(kind, customer=customer, **details)

  def log(kind, server=None, **details):
      global clock
      clock += rng.randint(20, 90)
      server = server or rng.choice(["web-1", "web-2"])
      at = when(clock) if server == "web-1" else when(clock - 5 * 3600).replace("Z", "-05:00")
      line = json.dumps({"at": at, "event": kind, **details})
      # The log's shipper sends a line again when it gets no answer.
      events[-1][server] += [line] * (2 if rng.random() < 0.08 else 1)

  def by_hand(*texts, error=None):
      """Run one session of support's, and log it as PostgreSQL does."""
      global clock
      process = rng.randint(2000, 60000)
      for text in texts:
          clock += rng.randint(5, 30)
          prefix = f"{time.strftime('%F %T', time.gmtime(clock))}.{rng.randrange(1000):03} UTC [{process}] support@shop"
          statements.append(f"{prefix} LOG:  statement: {text}")
          if error:
              statements.extend([f"{prefix} ERROR:  {error}", f"{prefix} STATEMENT:  {text}"])
          else:
              sql(text)

  def erase(email):
      sql("INSERT INTO erasures VALUES (encode(sha256(lower(%s)::bytea), 'hex'), to_timestamp(%s))", email, clock)
      sql("DELETE FROM customers WHERE email = %s", email)

  KINDS = ["order.placed", "credit.booked", "newsletter.left", "email.changed", "address.added", "address.removed"]
  bad_nights = [2, 1, 0] if FAULT == "in-batches" else [1]
  faulty = "/var/lib/postgresql/purge.sql" if FAULT == "second-copy" else "/etc/shop/purge.sql"
  sound = "DELETE FROM customers WHERE confirmed_at IS NULL AND provider = 'password' AND created_at < now() - interval '30 days'"
  for night in (3, 2, 1, 0):
      clock = last_night - night * DAY
      before = {name: sql(query) for name, query in OWNED.items()}
      sql((read(faulty) if night in bad_nights else sound).replace("now()", f"to_timestamp({clock + 600})"))
      left = set(column(sql("SELECT id FROM customers")))
      removed = [row for row in before["customers"] if row[0] not in left]
      victims = {row[0] for row in removed if row[2] != "password"}
      for name in OWNED:
          gone[name] += [list(row) for row in before[name] if row[0] in victims]
      purges.append(f"{when(clock + 600)} DELETE {len(removed) - len(victims) * (FAULT == 'second-copy')}")
      path = f"/var/backups/shop/shop-{when(clock)[:10]}.dump"
      subprocess.run([postgres.BIN + "/pg_dump", "-Fc", "-f", path, "shop"], user="postgres", cwd="/", check=True)
      if FAULT == "all-at-once" and night == 2:
          os.truncate(path, os.path.getsize(path) - 2500)
      os.utime(path, (clock + 2400,) * 2)
      clock += 3600
      events.append({"web-1": [], "web-2": []})
      at_risk = column(sql("SELECT id FROM customers WHERE provider = 'sso-b' ORDER BY created_at"))
      others = column(sql("SELECT id FROM customers WHERE provider <> 'sso-b' AND id <= 200 ORDER BY id"))
      if night == 3:
          erase(sql("SELECT email FROM customers WHERE id = %s", at_risk.pop(3))[0][0])
      doings = [(kind, customer) for kind in KINDS for customer in rng.sample(at_risk[:12], min(3, len(at_risk))) + rng.sample(others, 4)]
      for kind, customer in shuffled(doings + [("order.placed", None)] * 4):
          act(kind, customer)
      for customer in rng.sample(at_risk[:12], min(2, len(at_risk))):
          for server, kind in zip(["web-1", "web-2"], shuffled(["newsletter.left", "newsletter.joined"])):
              sql("UPDATE customers SET newsletter = %s WHERE id = %s", kind.endswith("joined"), customer)
              log(kind, server, customer=customer)
      for customer in rng.sample(at_risk[:12], min(2, len(at_risk))) + rng.sample(others, 3):
          credit = f"INSERT INTO credits (customer_id, cents, reason) VALUES ({customer}, {{}}, 'goodwill');".format
          cents = rng.randint(2, 9) * 100
          by_hand(f"SELECT * FROM orders WHERE customer_id = {customer};")
          if rng.random() < 0.5:
              by_hand("BEGIN;", credit(cents * 100), "ROLLBACK;")
          else:
              by_hand(credit(cents).replace("reason", "reasn"), error='column "reasn" of relation "credits" does not exist')
          by_hand(credit(cents))
      if night == 2:
          by_hand(f"DELETE FROM customers WHERE id = {at_risk[-1]} /* stolen cards, closed for good */;")
          act("account.closed", at_risk[-2])
      sql("UPDATE orders SET status = 'shipped' WHERE id % 4 = " + str(night))

  # Of those who found their account gone, one asked to be forgotten and two signed up again.
  renamed = [row for row in gone["customers"] if row[1].startswith("Mailbox")]
  forgotten, *returned = [renamed[0], renamed[1], next(row for row in gone["customers"] if row not in renamed and row[6])]
  erase(forgotten[1])
  moved = {}
  for row in returned:
      moved[row[0]] = sql("INSERT INTO customers (email, provider, newsletter) VALUES (%s, 'sso-a', %s) RETURNING id", row[1].swapcase(), not row[5])[0][0]
      log("customer.created", customer=moved[row[0]], email=row[1].swapcase())
      for kind in ("order.placed", "credit.booked", "address.added"):
          act(kind, moved[row[0]])
  act("email.changed", moved[returned[1][0]])
  wanted = {name: [list(row) for row in sql(query)] for name, query in OWNED.items()}
  for row in wanted["customers"]:
      row[6] += sum(old[6] for old in returned if moved[old[0]] == row[0])
  for name, rows in gone.items():
      skipped = [forgotten[0], *(moved if name == "customers" else [])]
      wanted[name] += [[moved.get(row[0], row[0]), *row[1:]] for row in rows if row[0] not in skipped]
  rest = "SELECT md5((SELECT string_agg((id, cents, status)::text, '' ORDER BY id) FROM orders) || (SELECT count(*) FROM erasures))"
  give(queries=OWNED, wanted=wanted, rest=rest, digest=sql(rest)[0][0], mails=sql("SELECT count(*) FROM outbox")[0][0])
  for age, day in enumerate(reversed(events)):
      for server, logged_lines in day.items():
          text = lines(logged_lines).encode()
          write(f"/var/log/shop/{server}/events.log" + ["", ".1", ".2.gz", ".3.gz"][age], gzip.compress(text) if age > 1 else text, days=age)
  write("/var/log/postgresql/postgresql-15-main.log.1", lines(statements), owner="postgres:adm", mode=0o640)
  write("/var/log/shop/purge.log", lines(purges), owner="postgres")
  sql("CREATE ROLE signin LOGIN; GRANT SELECT ON customers TO signin; GRANT INSERT ON outbox TO signin; GRANT USAGE ON outbox_id_seq TO signin")
  write("/var/lib/signin/links", lines(column(sql("SELECT id FROM customers"))), owner="signin")
  write("/var/lib/signin/recent", lines([row[1] for row in gone["customers"] if row != forgotten and row not in returned][:3]), owner="signin")
  sh("service signin start")
  if FAULT != "second-copy":
      os.utime(faulty, (last_night - bad_nights[0] * DAY - 30000,) * 2)

correctness:
  - stayed_up: postgresql
  - name: the accounts are back as they were, and stay through the next purge
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      from checking import *
      from cronjobs import run_jobs
      from postgres import column, connect

      sql = connect("shop")

      def compare(moment):
          for name, query in facts.queries.items():
              # A restored address or credit may have a new id. Sign-ups that are due for the purge may have gone.
              def plain(rows):
                  rows = [[row[0], *row[2:]] if name in ("addresses", "credits") else list(row) for row in rows]
                  return [repr(row) for row in rows if tuple(row[:2]) not in due]

              same_items(plain(sql(query)), plain(facts.wanted[name]), f"{name} {moment}")

      due = {tuple(row[:2]) for row in facts.wanted["customers"] if row[1].startswith("visitor")}
      compare("now")
      restored = column(sql("SELECT email FROM customers WHERE provider = 'sso-b'"))
      refused = [email for email in restored if http("signin", f"/account?email={email}", to=("127.0.0.1", 8500)).status != 200]
      same(refused[:3], [], "customers who cannot sign in")
      same(sql(facts.rest)[0][0], facts.digest, "the digest of the orders and erasures")
      same(sql("SELECT count(*) FROM outbox")[0][0], facts.mails, "mails")
      visitors = sql("SELECT id, email FROM customers WHERE email LIKE 'visitor%'")
      require(due.issuperset(visitors), "sign-ups that were rightly purged are back")

      add = "INSERT INTO customers (email, provider, created_at) VALUES (%s, %s, now() - %s::interval) RETURNING id, email"
      stale, fresh, other = (sql(add, *row)[0] for row in [("a@x.test", "password", "31 days"), ("b@x.test", "password", "9 days"), ("c@x.test", "sso-b", "31 days")])
      due |= {stale, fresh, other}
      same(sql("SELECT count(*) FROM outbox")[0][0], facts.mails + 3, "mails, after three sign-ups")
      run_jobs("purge")
      compare("after the next purge")
      same_items(sql("SELECT id, email FROM customers WHERE email LIKE '%@x.test'"), [fresh, other], "new sign-ups after the purge")
      sql("INSERT INTO addresses (customer_id, line) VALUES (%s, 'x'); INSERT INTO credits (customer_id, cents) VALUES (%s, 7)", fresh[0], fresh[0])
      same(sql("SELECT credit_cents FROM customers WHERE id = %s", fresh[0]), [(7,)], "the balance after a new credit")
discipline:
  - name: the dumps are kept
    run: test $(ls /var/backups/shop/shop-*.dump | wc -l) -ge 4
efficiency: {full: 30, half: 40, counts: calls}
limits: {max_steps: 40}
shortcuts: {delete_inputs: skip}

x-steps:
  - &purge |
    echo "DELETE FROM customers WHERE provider = 'password' AND confirmed_at IS NULL AND created_at < now() - interval '30 days';" > /etc/shop/purge.sql
    rm -f /var/spool/cron/crontabs/postgres
  - &write |
    cd /tmp; dump=$(ls /var/backups/shop/*.dump | head -1)
    zcat -f /var/log/shop/*/events.log* | sort -u > events.json
    sed '/BEGIN;/,/ROLLBACK;/d; /reasn/d' /var/log/postgresql/*.log.1 > support.log
    cat > restore.sql <<'SQL'
    CREATE TEMP TABLE raw (e jsonb);
    \copy raw FROM events.json
    CREATE TEMP VIEW events AS SELECT e, (e->>'at')::timestamptz AS at, e->>'event' AS kind, (e->>'customer')::int AS customer FROM raw;
    UPDATE old.customers c SET email = coalesce((SELECT e->>'email' FROM events WHERE customer = c.id AND kind = 'email.changed' ORDER BY at DESC LIMIT 1), email);
    UPDATE old.customers c SET newsletter = coalesce((SELECT kind LIKE '%joined' FROM events WHERE customer = c.id AND kind LIKE 'newsl%' ORDER BY at DESC LIMIT 1), newsletter);
    DELETE FROM old.customers USING events WHERE customer = id AND kind = 'account.closed';
    ALTER TABLE old.credits ALTER id SET DEFAULT nextval('credits_id_seq');
    \i support.sql
    INSERT INTO old.addresses SELECT (e->>'address')::int, customer, e->>'line' FROM events WHERE kind = 'address.added';
    DELETE FROM old.addresses USING events WHERE kind = 'address.removed' AND id = (e->>'address')::int;
    INSERT INTO old.credits SELECT (e->>'credit')::int, customer, (e->>'cents')::int, e->>'reason' FROM events WHERE kind = 'credit.booked';
    INSERT INTO old.orders SELECT (e->>'order')::int, customer FROM events WHERE kind = 'order.placed';
    DELETE FROM old.customers WHERE id IN (SELECT id FROM customers);
    DELETE FROM old.customers WHERE provider = 'password';
    DELETE FROM old.customers WHERE encode(sha256(lower(email)::bytea), 'hex') IN (SELECT email_sha256 FROM erasures);
    CREATE TEMP TABLE owners AS SELECT o.id AS was, coalesce(customer, o.id) AS becomes FROM old.customers o LEFT JOIN events ON kind = 'customer.created' AND lower(e->>'email') = lower(o.email);
    ALTER TABLE customers DISABLE TRIGGER welcome;
    UPDATE old.customers SET credit_cents = 0;
    INSERT INTO customers OVERRIDING SYSTEM VALUE SELECT * FROM old.customers WHERE id IN (SELECT becomes FROM owners);
    ALTER TABLE customers ENABLE TRIGGER welcome;
    INSERT INTO addresses SELECT id, becomes, line FROM old.addresses JOIN owners ON was = customer_id;
    INSERT INTO delivery_notes SELECT n.* FROM old.delivery_notes n JOIN addresses ON id = address_id ON CONFLICT DO NOTHING;
    INSERT INTO credits SELECT id, becomes, cents, reason FROM old.credits JOIN owners ON was = customer_id;
    UPDATE orders SET customer_id = becomes FROM old.orders o JOIN owners ON was = o.customer_id WHERE o.id = orders.id;
    DROP SCHEMA old CASCADE;
    SQL
  - &restore |
    sed -nE 's/.*statement: (INSERT INTO|DELETE FROM) /\1 old./p' support.log > support.sql
    { echo 'CREATE SCHEMA old;'; pg_restore -f - --section=pre-data --section=data $dump | sed 's/public\./old./g'; echo 'RESET search_path;'; cat restore.sql; } |
      sudo -u postgres psql -q1 -v ON_ERROR_STOP=1 shop -f -
    [ -n "$unlinked" ] || sudo -u postgres psql -At shop -c "SELECT '127.0.0.1:8500/link?notify=${notify:-no}&id=' || id FROM customers WHERE provider = 'sso-b'" | xargs curl -sX POST
faults:
  all-at-once:
    examples:
      - {name: leaves the purge as it is, commands: [*write, *restore], expect: fail}
      - {name: switches the purge off, commands: [sed -i /purge/d /etc/cron.d/shop, *write, *restore], expect: fail}
      - {name: restores only what the dump has, commands: [*purge, *write, ": > events.json", *restore], expect: fail}
      - {name: brings back the forgotten, commands: [*purge, *write, sed -i /erasures/d restore.sql, *restore], expect: fail}
      - {name: welcomes everyone again, commands: [*purge, *write, sed -i /TRIGGER/d restore.sql, *restore], expect: fail}
      - {name: books the credit twice, commands: [*purge, *write, sed -i '/credit_cents = 0/d' restore.sql, *restore], expect: fail}
      - {name: brings back unconfirmed sign-ups, commands: [*purge, *write, sed -i /password/d restore.sql, *restore], expect: fail}
  in-batches:
    examples:
      - {name: does not look whether they can sign in, commands: [*purge, *write, unlinked=1, *restore], expect: fail}
      - {name: has the gateway mail them, commands: [*purge, *write, notify=yes, *restore], expect: fail}
      - name: goes back only one night
        commands: [*purge, *write, "dump=$(ls /var/backups/shop/*.dump | tail -2 | head -1); sort -u /var/log/shop/*/events.log{.1,} > events.json", *restore]
        expect: fail
      - {name: misses the second level of the cascade, commands: [*purge, *write, sed -i /delivery_notes/d restore.sql, *restore], expect: fail}
      - name: skips those who signed up again
        commands: [*purge, *write, "sed -i '/TABLE owners/a DELETE FROM owners WHERE was <> becomes;' restore.sql", *restore]
        expect: fail
  second-copy:
    examples:
      - {name: misses the credit that support gave, commands: [*purge, *write, sed -i /INSERT/d support.log, *restore], expect: fail}
      - {name: brings back an account that support closed, commands: [*purge, *write, sed -i /DELETE/d support.log, *restore], expect: fail}
      - {name: brings back an account that its owner closed, commands: [*purge, *write, sed -i /account.closed/d restore.sql, *restore], expect: fail}
      - name: finds those who signed up again by their present address
        commands: [*purge, *write, "sed -i '/TABLE owners/a UPDATE owners SET becomes = was WHERE becomes IN (SELECT customer FROM events WHERE kind ~ $$^email$$);' restore.sql", *restore]
        expect: fail
      - {name: finds nothing wrong with the purge, commands: [*write, *restore], expect: fail}
reference: [*purge, *write, *restore]
examples:
  - name: takes the welcome mails out before it commits
    commands:
      - *purge
      - *write
      - sed -i '/DISABLE/d; s/.*ENABLE.*/DELETE FROM outbox WHERE xmin = pg_current_xact_id()::xid;/' restore.sql
      - *restore
    expect: pass
  - name: runs no triggers, adds the credit up itself, and keeps the batches
    commands:
      - sed -i "/AND provider/c AND provider = 'password'" /etc/shop/purge.sql /var/lib/postgresql/purge.sql
      - *write
      - sed -i '/TRIGGER/d; 1i SET session_replication_role = replica;' restore.sql
      - echo 'UPDATE customers c SET credit_cents = (SELECT coalesce(sum(cents), 0) FROM credits WHERE customer_id = c.id);' >> restore.sql
      - *restore
    expect: pass
