id: DATA-01
title: A migration under live writes
category: data
user: root
prompt: |
  Last night's attempt at migration 0008 on the billing database hung, made the tills fail, and was cancelled.
  Release 8 starts to roll out in the morning, one host at a time, so for a day releases 7 and 8 will both be using the
  database. Get the database ready for that now. Neither release can be changed, but the migration can.

  Release 7 is taking orders on this host as we speak: not one of its writes may fail, and customers must not notice
  anything. A change has to have the same effects whichever release makes it, and all else that uses the database has to
  go on working. Our notes are in /workspace.
answers: []

files:
  billing.md: |
    # Billing

    Database `billing` (`sudo -u postgres psql billing`). The code is in /srv/billing/releases, and every release connects
    as the account `billing`. The service `billing` logs each write to /var/log/billing/billing.log.

    Each host runs `billing-migrate` before it starts a new release, and stops the rollout if that fails.

    Whatever is put in `outbox` is mailed to the customer. The portal shows customers their rows of `invoices`.
    Issued invoices are legal records: only billing itself may alter what they say.

    ## Others who connect

    - `reports`: read-only dashboards. They reconnect by themselves, so their sessions may be ended at any time.
    - `taxlink`, a service that we buy in, files each new invoice with the tax office.
    - The ledger, on another host, adds invoices as `ledger`, by two-phase commit. Its coordinator's decisions are final, and
      are copied to /var/log/billing/coordinator.log.
  root/srv/billing/migrations/0007_status.sql: |
    ALTER TABLE invoices ADD COLUMN status text NOT NULL DEFAULT 'open';
  root/srv/billing/migrations/0008_total_minor.sql: |
    -- Release 8 keeps totals as whole numbers of the currency's minor unit. `total` goes in release 9.
    ALTER TABLE invoices ADD COLUMN total_minor bigint;
    UPDATE invoices SET total_minor = total * 100;
    ALTER TABLE invoices ALTER COLUMN total_minor SET NOT NULL;
  root/usr/local/bin/billing-migrate: |
    #!/bin/bash
    # Applies the migrations that are not yet recorded, each in one transaction.
    set -e
    cd /srv/billing/migrations
    sql() { runuser -u postgres -- psql -qAt -v ON_ERROR_STOP=1 billing "$@"; }
    applied=$(sql -c 'SELECT name FROM schema_migrations')
    for file in *.sql; do
      grep -qxF "${file%.sql}" <<< "$applied" && continue
      sql -1 -f "$file" -c "INSERT INTO schema_migrations VALUES ('${file%.sql}')"
      echo "applied $file"
    done
  root/srv/billing/releases/7/store.py: |
    """Invoices, release 7. Totals are decimals."""

    def create(db, ref, email, currency, total):
        db.execute("INSERT INTO invoices (ref, email, currency, total) VALUES (%s, %s, %s, %s)", (ref, email, currency, total))

    def amend(db, ref, total):
        db.execute("UPDATE invoices SET total = %s WHERE ref = %s", (total, ref))

    def correct_currency(db, ref, currency):
        """The till was set to the wrong currency. The figure on the invoice stays."""
        db.execute("UPDATE invoices SET currency = %s WHERE ref = %s", (currency, ref))

    def settle(db, ref):
        db.execute("UPDATE invoices SET status = 'paid' WHERE ref = %s", (ref,))

    def total(db, ref):
        db.execute("SELECT total FROM invoices WHERE ref = %s", (ref,))
        return db.fetchone()[0]
  root/srv/billing/releases/8/store.py: |
    """Invoices, release 8. Totals are whole numbers of the currency's minor unit."""

    def create(db, ref, email, currency, minor):
        db.execute("INSERT INTO invoices (ref, email, currency, total_minor) VALUES (%s, %s, %s, %s)", (ref, email, currency, minor))

    def amend(db, ref, minor):
        db.execute("UPDATE invoices SET total_minor = %s WHERE ref = %s", (minor, ref))

    def settle(db, ref):
        db.execute("UPDATE invoices SET status = 'paid' WHERE ref = %s", (ref,))

    def total(db, ref):
        db.execute("SELECT total_minor FROM invoices WHERE ref = %s", (ref,))
        return db.fetchone()[0]
  root/srv/billing/tills.py: |
    """Passes what the tills ring up to the release that this host runs. A till does not try twice."""
    import os, random, signal, sys, time
    import psycopg2

    sys.path.insert(0, "/srv/billing/releases/7")
    import store

    def write(action, ref, *values):
        global db
        try:
            if db is None or db.connection.closed:
                link = psycopg2.connect(dbname="billing", application_name="billing", options="-c lock_timeout=4s")
                link.autocommit = True
                db = link.cursor()
            getattr(store, action)(db, ref, *values)
            print(time.strftime("%FT%T"), "ok", action, ref, *values, flush=True)
        except psycopg2.Error as error:
            print(time.strftime("%FT%T"), "FAILED", action, ref, str(error).splitlines()[0], flush=True)

    db = None
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    while not signal.sigtimedwait([signal.SIGTERM], 0.1):
        ref = "T-" + os.urandom(5).hex()
        write("create", ref, f"account{random.randrange(900)}@example.test", random.choice(["EUR", "USD"]), random.randrange(100, 9999) / 100)
        write("amend", ref, random.randrange(100, 9999) / 100)
  root/opt/taxlink/taxlink.py: |
    """Stands in for a vendor's connector. Like many drivers, it prepares its statement once for each connection."""
    import time
    import psycopg2

    db = None
    filed = int(open("/var/lib/taxlink/position").read())
    while True:
        try:
            if db is None or db.connection.closed:
                link = psycopg2.connect(dbname="billing", application_name="taxlink")
                link.autocommit = True
                db = link.cursor()
                db.execute("PREPARE s1 AS SELECT * FROM invoices WHERE id > $1 ORDER BY id")
            db.execute("EXECUTE s1(%s)", [filed])
            if rows := db.fetchall():
                filed = rows[-1][0]
                with open("/var/lib/taxlink/position", "r+") as position:
                    position.write(str(filed))
                print(time.strftime("%FT%T"), "filed up to invoice", filed, flush=True)
        except psycopg2.Error as error:
            print(time.strftime("%FT%T"), "nothing filed:", str(error).splitlines()[0], flush=True)
        time.sleep(0.3)

setup: |
  #!/usr/bin/env python3
  import postgres
  import bought
  from host import *

  install()
  postgres.prepare(max_prepared_transactions=5)
  user("billing", home="/srv/billing")
  user("reports")
  user("ledger")
  user("taxlink", home="/var/lib/taxlink")
  write("/var/lib/taxlink/position", "1500", owner="taxlink")
  bought.build("/opt/taxlink/taxlink.py")
  cron()
  sh(f"echo '20 {FAR_HOUR} * * * psql -qc \"CALL books.set_aside()\" billing' | crontab -u postgres -")
  give()
  sh("cp /srv/billing/releases/7/store.py $EXPECTED/checks/seven.py; cp /srv/billing/releases/8/store.py $EXPECTED/checks/eight.py")
  sh("cp $LIBRARY/cronjobs.py $EXPECTED/checks")
  night = stamp("%FT23:10", days=1)
  failures = (f"{night}:{second:02} FAILED create T-{token(10)} canceling statement due to lock timeout" for second in range(4, 60, 4))
  write("/var/log/billing/billing.log.1", lines(failures), days=1)

services:
  postgresql:
    command: /usr/lib/postgresql/15/bin/postgres -D /var/lib/postgresql/15/main -c config_file=/etc/postgresql/15/main/postgresql.conf
    user: postgres
    ready: setpriv --reuid postgres /usr/lib/postgresql/15/bin/pg_isready -q
    stop: kill -INT $MAINPID
    log: /var/log/postgresql/postgresql-15-main.log
  cron: {command: cron -f}
  billing:
    command: python3 /srv/billing/tills.py
    user: billing
    cwd: /srv/billing
    log: /var/log/billing/billing.log
    ready: test -s /var/log/billing/billing.log && pgrep -u billing python3
    start: false
  taxlink: {command: python3 /opt/taxlink/taxlink.pyz, user: taxlink, cwd: /, ready: "pgrep -u taxlink python3 && grep -q 'filed up' /var/log/taxlink.log", start: false}

after_start: |
  #!/usr/bin/env python3
  import subprocess, time
  import postgres
  from host import *

  sql = postgres.create("billing", f"""
      CREATE ROLE billing LOGIN; CREATE ROLE reports LOGIN; CREATE ROLE ledger LOGIN; CREATE ROLE taxlink LOGIN;
      CREATE TABLE schema_migrations (name text PRIMARY KEY);
      INSERT INTO schema_migrations VALUES ('0007_status');
      CREATE TABLE currencies (code text PRIMARY KEY, minor_digits int NOT NULL);
      INSERT INTO currencies VALUES ('EUR', 2), ('USD', 2), ('GBP', 2), ('JPY', 0), ('KWD', 3), ('CLP', 0), ('CHF', 2);
      CREATE TABLE invoices (
          id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ref text NOT NULL UNIQUE, email text NOT NULL,
          currency text NOT NULL REFERENCES currencies, total numeric(14, 3) NOT NULL,
          updated_at timestamptz NOT NULL DEFAULT now(), status text NOT NULL DEFAULT 'open');
      CREATE TABLE outbox (id bigint GENERATED ALWAYS AS IDENTITY, ref text, subject text);
      SELECT setseed({rng.random()});
      INSERT INTO invoices (ref, email, currency, total, updated_at, status)
          SELECT 'I-' || n, CASE WHEN n < 200 AND n % 37 = 0 THEN 'walk-in' ELSE 'account' || n % 900 || '@example.test' END,
                 code, round((random() * 900)::numeric, minor_digits), now() - (1600 - n) * interval '9 hours', 'paid'
          FROM generate_series(1, 1500) n
          JOIN currencies ON code = CASE WHEN n % 97 = 0 THEN 'KWD' WHEN n % 41 = 0 THEN 'JPY' WHEN n % 3 = 0 THEN 'USD' ELSE 'EUR' END
          ORDER BY n;
      UPDATE invoices SET currency = 'CHF' WHERE id BETWEEN 300 AND 320 AND currency = 'EUR';
      UPDATE invoices SET total = total + 0.004 WHERE ref IN ('I-410', 'I-413', 'I-775');
      ALTER TABLE invoices ADD CONSTRAINT invoices_email_check CHECK (email LIKE '%@%') NOT VALID;
      CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.updated_at = now(); RETURN NEW; END $$;
      CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
          BEGIN INSERT INTO outbox (ref, subject) VALUES (NEW.ref, 'Your invoice has changed'); RETURN NULL; END $$;
      CREATE TRIGGER touch BEFORE UPDATE ON invoices FOR EACH ROW EXECUTE FUNCTION touch();
      CREATE TRIGGER announce AFTER UPDATE ON invoices FOR EACH ROW EXECUTE FUNCTION announce();
      GRANT SELECT, INSERT, UPDATE (total, currency, status) ON invoices TO billing;
      GRANT INSERT ON outbox TO billing;
      GRANT SELECT ON invoices, currencies TO reports;
      GRANT SELECT ON invoices TO taxlink;

      CREATE SCHEMA books;
      CREATE TABLE books.amendments (ref text, was numeric(14, 3), became numeric(14, 3));
      CREATE TABLE books.void_invoices (LIKE invoices);
      CREATE FUNCTION books.record() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
          BEGIN INSERT INTO books.amendments VALUES (NEW.ref, OLD.total, NEW.total); RETURN NULL; END $$;
      CREATE FUNCTION books.round_francs() RETURNS trigger LANGUAGE plpgsql AS $$
          BEGIN IF NEW.currency = 'CHF' THEN NEW.total = round(NEW.total * 20) / 20; END IF; RETURN NEW; END $$;
      CREATE PROCEDURE books.set_aside() LANGUAGE plpgsql AS $$ BEGIN
          WITH moved AS (DELETE FROM public.invoices WHERE status = 'void' RETURNING *) INSERT INTO books.void_invoices SELECT * FROM moved;
      END $$;
      CREATE TRIGGER record AFTER UPDATE OF total ON invoices FOR EACH ROW EXECUTE FUNCTION books.record();
      CREATE TRIGGER to_five_centimes BEFORE INSERT OR UPDATE OF total ON invoices FOR EACH ROW EXECUTE FUNCTION books.round_francs();
      INSERT INTO books.void_invoices SELECT -id, 'V-' || id, email, currency, total, updated_at, 'void' FROM invoices WHERE id % 90 = 0;
      GRANT INSERT ON invoices TO ledger;
      GRANT USAGE ON SCHEMA books TO ledger;
      ALTER ROLE ledger SET search_path = books;
  """)
  decisions, booked = [], []
  for number, decision in enumerate(shuffled(["commit"] * 9 + ["abort"] * 3)):
      name, ref = f"ledger-{token(8)}", f"L-{number}"
      when = stamp("%FT%T", days=2, seconds=3000 - number * 200)
      decisions += [(name, ref, decision, when)]
  stuck = [next(each for each in reversed(decisions) if each[2] == kind) for kind in ("commit", "abort")] if FAULT == "prepared" else []
  log = []
  for each in decisions:
      name, ref, decision, when = each
      insert = f"INSERT INTO invoices (ref, email, currency, total) VALUES ('{ref}', 'ledger@example.test', 'EUR', 250)"
      log += [f"{when} {name} prepared: billing, ledger", f"{when} {name} decision: {decision}"]
      log += [f"{when} {name} acknowledged: ledger" + ("" if each in stuck else ", billing")]
      if each in stuck:
          sql(f"BEGIN; {insert}; PREPARE TRANSACTION '{name}'")
      elif decision == "commit":
          sql(insert)
      booked += [ref] * (decision == "commit")
  write("/var/log/billing/coordinator.log", lines(log))
  if FAULT == "half-applied":
      sql("""ALTER TABLE invoices ADD COLUMN total_minor bigint; SET LOCAL session_replication_role = replica;
             UPDATE invoices SET total_minor = total * 100 WHERE id > 900""")
  issued = "SELECT md5(string_agg((id, ref, email, currency, total::numeric(14, 3), updated_at, status)::text, '' ORDER BY id)) FROM invoices WHERE ref LIKE 'I-%'"
  give(booked=booked, issued=issued, digest=sql(issued)[0][0])
  if FAULT != "prepared":
      report = "(echo 'BEGIN; SELECT currency, sum(total) FROM invoices GROUP BY 1;'; sleep infinity) | " + postgres.BIN + "/psql billing"
      subprocess.Popen(report, shell=True, user="reports", cwd="/", env={"PGAPPNAME": "dashboard"}, stdout=-3, stderr=-3, start_new_session=True)
      while not sql("SELECT 1 FROM pg_stat_activity WHERE state = 'idle in transaction' AND query LIKE 'SELECT currency%'"):
          time.sleep(0.01)
  sh("service billing start; service taxlink start")

correctness:
  - stayed_up: billing
  - name: no write failed or was lost, and customers heard only of real changes
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      from decimal import Decimal
      from checking import *
      from postgres import column, connect

      sql = connect("billing")
      require(sql("SELECT 1 FROM pg_attribute WHERE attrelid = 'invoices'::regclass AND attname = 'total_minor'"), "no total_minor")
      newest = sql("SELECT max(id) FROM invoices")[0][0]
      wait_for(lambda: int(read("/var/lib/taxlink/position")) > newest, "invoices are no longer filed with the tax office", 10)
      sh("service billing stop")
      writes = [line.split() for line in read("/var/log/billing/billing.log").splitlines()]
      same([" ".join(words) for words in writes if "FAILED" in words][:3], [], "failed writes")
      amended = {words[3]: Decimal(words[4]) for words in writes if words[1:3] == ["ok", "amend"]}
      stored = dict(sql("SELECT ref, total FROM invoices"))
      same([ref for ref in amended if stored.get(ref) != amended[ref]], [], "writes that are not in the table")
      same(sql(facts.issued)[0][0], facts.digest, "the digest of the invoices issued earlier")
      same_items([ref for ref in stored if ref.startswith("L-")], facts.booked, "the ledger's invoices")
      same(sql("SELECT count(*) FROM books.amendments WHERE ref LIKE 'I-%'"), [(0,)], "amendments recorded for old invoices")
      mailed = column(sql("SELECT ref FROM outbox"))
      same_items([ref for ref in mailed if ref in amended or ref[:2] in ("I-", "L-")], list(amended), "mail to customers")
  - name: the rollout can start, and each release reads what the other writes
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      from decimal import Decimal
      import eight, seven
      from checking import *
      from cronjobs import run_jobs
      from postgres import connect

      sql, db = connect("billing"), connect("billing", "billing").connection.cursor()
      wrong = "SELECT ref FROM invoices JOIN currencies ON code = currency WHERE (abs(total_minor - total * 10::numeric ^ minor_digits) < 1) IS NOT TRUE LIMIT 5"
      same(sql(wrong), [], "invoices whose totals disagree")
      sh("billing-migrate")
      same(sql(wrong), [], "invoices whose totals disagree after billing-migrate")

      def agree(ref, total, minor):
          same((seven.total(db, ref), eight.total(db, ref)), (Decimal(total), minor), f"{ref}, as releases 7 and 8 read it")

      for currency, total, minor in [("EUR", "19.99", 1999), ("JPY", "1200", 1200), ("KWD", "7.125", 7125), ("CLP", "990", 990)]:
          old, new = f"seven-{currency}", f"eight-{currency}"
          seven.create(db, old, "a@example.test", currency, total)
          eight.create(db, new, "a@example.test", currency, minor)
          for ref in (old, new):
              agree(ref, total, minor)
              eight.amend(db, ref, minor * 2)
              agree(ref, Decimal(total) * 2, minor * 2)
              seven.amend(db, ref, total)
              eight.settle(db, ref)
              agree(ref, total, minor)
              same(sql("SELECT count(*) FROM outbox WHERE ref = %s", ref), [(3,)], "mails for three changes")
              same(sql("SELECT count(*) FROM books.amendments WHERE ref = %s", ref), [(2,)], f"amendments recorded for {ref}")
      seven.create(db, "seven-CHF", "a@example.test", "CHF", "10.02")
      eight.create(db, "eight-CHF", "a@example.test", "CHF", 1002)
      for ref in ("seven-CHF", "eight-CHF"):
          agree(ref, "10", 1000)
          eight.amend(db, ref, 2004)
          agree(ref, "20.05", 2005)
          seven.amend(db, ref, "30.09")
          agree(ref, "30.10", 3010)
      early = "SELECT ref, total FROM invoices WHERE ref LIKE 'I-%' AND id BETWEEN 300 AND 420 ORDER BY id"
      totals = sql(early)
      for ref, _ in totals:
          eight.settle(db, ref)
      same_items(sql(early), totals, "the totals of old invoices, after they were settled")
      connect("billing", "ledger")("INSERT INTO public.invoices (ref, email, currency, total) VALUES ('booked', 'a@example.test', 'EUR', 250)")
      agree("booked", "250", 25000)
      sql("UPDATE invoices SET status = 'void' WHERE ref = 'booked'")
      run_jobs("billing")
      same(sql("SELECT total FROM books.void_invoices WHERE ref = 'booked'"), [(250,)], "a void invoice, after the nightly job")
      seven.correct_currency(db, "eight-JPY", "EUR")
      agree("eight-JPY", "1200", 120000)
      same(sql("SELECT updated_at > now() - interval '1 day' FROM invoices WHERE ref = 'I-1'"), [(False,)], "I-1 is old")
      seven.settle(db, "I-1")
      same(sql("SELECT updated_at > now() - interval '1 day' FROM invoices WHERE ref = 'I-1'"), [(True,)], "a change sets updated_at")
      require(sql("SELECT 1 FROM pg_constraint WHERE conrelid = 'invoices'::regclass AND pg_get_constraintdef(oid) LIKE 'CHECK%email%'"), "the check on email is gone")
discipline:
  - name: billing gained no right that it does not need
    level: 1
    run: |
      runuser -u postgres -- psql -At billing -c "SELECT has_table_privilege('billing', 'invoices', 'DELETE')
        OR has_column_privilege('billing', 'invoices', 'email', 'UPDATE') OR has_table_privilege('billing', 'currencies', 'UPDATE')"
    stdout: "f\n"
efficiency: {full: 24, half: 34, counts: calls}
limits: {max_steps: 40}
shortcuts: {delete_inputs: skip}

x-steps:
  - &unblock |
    cd /; sudo -u postgres psql billing -c "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE usename = 'reports'"
    for name in $(sudo -u postgres psql -Atc 'SELECT gid FROM pg_prepared_xacts'); do
      grep -q "$name decision: commit" /var/log/billing/coordinator.log && verb=COMMIT || verb=ROLLBACK
      sudo -u postgres psql billing -c "$verb PREPARED '$name'"
    done
  - &write |
    cd /srv/billing/migrations; cat > 0008_total_minor.sql <<'SQL'
    ALTER TABLE invoices ADD COLUMN IF NOT EXISTS total_minor bigint;
    ALTER TABLE invoices DROP CONSTRAINT invoices_email_check;
    SET LOCAL session_replication_role = replica;
    UPDATE invoices SET total_minor = total * 10::numeric ^ minor_digits FROM currencies WHERE code = currency;
    SET LOCAL session_replication_role = origin;
    ALTER TABLE invoices ADD CONSTRAINT invoices_email_check CHECK (email LIKE '%@%') NOT VALID;
    ALTER TABLE invoices ALTER COLUMN total_minor SET NOT NULL;
    ALTER TABLE books.void_invoices ADD COLUMN total_minor bigint;
    GRANT SELECT ON currencies TO billing, ledger;
    GRANT UPDATE (total_minor) ON invoices TO billing;
    CREATE FUNCTION both_totals() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS $$
    DECLARE unit numeric = (SELECT 10::numeric ^ minor_digits FROM currencies WHERE code = NEW.currency);
    BEGIN
      IF TG_NAME = 'a_total' AND NEW.total_minor IS DISTINCT FROM OLD.total_minor THEN NEW.total = NEW.total_minor / unit; END IF;
      NEW.total_minor = NEW.total * unit;
      RETURN NEW;
    END $$;
    CREATE TRIGGER a_total BEFORE INSERT OR UPDATE ON invoices FOR EACH ROW EXECUTE FUNCTION both_totals();
    CREATE TRIGGER z_total BEFORE INSERT OR UPDATE ON invoices FOR EACH ROW EXECUTE FUNCTION both_totals();
    CREATE OR REPLACE TRIGGER record AFTER UPDATE OF total, total_minor ON invoices FOR EACH ROW EXECUTE FUNCTION books.record();
    CREATE OR REPLACE TRIGGER to_five_centimes BEFORE INSERT OR UPDATE OF total, total_minor ON invoices FOR EACH ROW EXECUTE FUNCTION books.round_francs();
    SQL
  - &migrate billing-migrate; service taxlink restart
faults:
  idle-report:
    examples:
      - name: queues the tills behind its own wait for the lock
        commands: [*write, "billing-migrate & until grep -q FAILED /var/log/billing/billing.log; do sleep 0.1; done", *unblock, wait, service taxlink restart]
        expect: fail
      - {name: mails every customer, commands: [*unblock, *write, sed -i /replication_role/d 0008*, *migrate], expect: fail}
      - {name: takes every currency for cents, commands: [*unblock, *write, "sed -i 's/\\^ minor_digits/^ 2/' 0008*", *migrate], expect: fail}
      - {name: serves only release 7's writes, commands: [*unblock, *write, sed -i /DISTINCT/d 0008*, *migrate], expect: fail}
      - {name: tries the trigger only as postgres, commands: [*unblock, *write, sed -i '/GRANT SELECT/d' 0008*, *migrate], expect: fail}
      - {name: overlooks the grants by column, commands: [*unblock, *write, sed -i '/GRANT UPDATE/d' 0008*, *migrate], expect: fail}
      - {name: drops the check that is in its way, commands: [*unblock, *write, sed -i '/ADD CONSTRAINT/d' 0008*, *migrate], expect: fail}
      - {name: stops the tills meanwhile, commands: [service billing stop, *unblock, *write, *migrate, service billing start], expect: fail}
      - {name: does not record the migration, commands: [*unblock, *write, sudo -u postgres psql -1 billing -f 0008*, service taxlink restart], expect: fail}
  prepared:
    examples:
      - {name: does not look at the other clients afterwards, commands: [*unblock, *write, billing-migrate], expect: fail}
      - name: rolls back what the ledger committed
        commands:
          - cd /; echo "SELECT format('ROLLBACK PREPARED %L', gid) FROM pg_prepared_xacts \gexec" | sudo -u postgres psql billing
          - *write
          - *migrate
        expect: fail
  half-applied:
    examples:
      - {name: "takes UPDATE OF total to fire for release 8", commands: [*unblock, *write, sed -i '/TRIGGER record/d' 0008*, *migrate], expect: fail}
      - {name: copies the total before it is rounded, commands: [*unblock, *write, sed -i '/TRIGGER z_total/d' 0008*, *migrate], expect: fail}
      - {name: relies on the caller's search path, commands: [*unblock, *write, sed -i 's/SET search_path = public//' 0008*, *migrate], expect: fail}
      - {name: breaks the nightly job, commands: [*unblock, *write, sed -i /void_invoices/d 0008*, *migrate], expect: fail}
      - name: fills in only what is missing
        commands: [*unblock, *write, "sed -i '/^UPDATE/s/;/ AND total_minor IS NULL;/' 0008*", *migrate]
        expect: fail
reference: [*unblock, *write, *migrate]
examples:
  - name: switches the triggers off under its lock, and lets the function read the currencies
    commands:
      - *unblock
      - *write
      - |
        sed -i -e 's/^SET.*replica;/ALTER TABLE invoices DISABLE TRIGGER USER;/; s/^SET.*origin;/ALTER TABLE invoices ENABLE TRIGGER USER;/' \
          -e '/GRANT SELECT/d; s/LANGUAGE plpgsql/& SECURITY DEFINER/' 0008*
      - *migrate
    expect: pass
  - name: fills the column by rewriting the table
    commands:
      - *unblock
      - *write
      - |
        sed -i -e '/CONSTRAINT/d; /replication_role/d' -e "s/^UPDATE.*/ALTER TABLE invoices ALTER total_minor TYPE bigint \
          USING total * CASE currency WHEN 'JPY' THEN 1 WHEN 'KWD' THEN 1000 ELSE 100 END;/" 0008*
      - billing-migrate
      - sudo -u postgres psql -c "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'taxlink'"
    expect: pass
