id: STORAGE-02
title: The backups are green, and the restore drill failed
category: storage
user: root
prompt: |
  The CRM's nightly backup has reported success for a year, but yesterday's restore drill did not give us a working CRM.
  Please fix the backup and restore scripts so that they meet our policy from tonight on, and take one good backup now.
  The drill will be repeated tomorrow, just as the policy describes it.

  The CRM is in use, so its database stays up and its data stays as it is. The policy and our notes are in /workspace.
answers: []

files:
  backup-policy.md: |
    # Backup policy

    1. The drill starts from a new host, which has an empty PostgreSQL that is running, our system accounts, our scripts and
       /etc/crm.conf, and nothing else of ours. It is given /srv/offsite and the escrow key. `restore-crm KEYFILE` must then be all that it takes
       for the CRM to work as before, from the newest backup, with all of its data and the same access rights.
    2. /srv/offsite is kept by another company. Nothing there may be readable without the escrow key.
    3. The escrow key is not kept on this host. It is on loan today at /media/escrow, and goes back before tonight.
    4. A backup that fails must exit with an error, which is what alerts us, and must not cost us an earlier one.
    5. The last seven backups are kept.
  crm.md: |
    # CRM

    The CRM runs as the account `crm`, and connects with the settings in /etc/crm.conf. Its records are in PostgreSQL, and name
    its documents by paths that it opens from /srv/crm/files. Regional teams have roles and system accounts of their own.

    `backup-crm` runs from /etc/cron.d/backup-crm, and logs to /var/log/backup-crm.log.
  root/etc/crm.conf: |
    DATABASE=postgresql://crm:@PASSWORD@@127.0.0.1/crm
    CONSENT_DATABASE=postgresql://crm:@PASSWORD@@127.0.0.1/consent
    FILES=/srv/crm/files
  root/usr/local/sbin/backup-crm: |
    #!/bin/bash
    . /etc/backup-crm/settings
    work=$(mktemp -d)
    trap 'rm -rf $work' EXIT
    cd $work
    runuser -u dumper -- pg_dump $DUMP_OPTIONS crm 2> /dev/null | zstd -q > crm.sql.zst
    tar -cf files.tar -C /srv/crm files
    tar -c crm.sql.zst files.tar |
      openssl cms -encrypt -binary -aes256 -outform DER -out /srv/offsite/crm-$(date +%Y%m%dT%H%M%S.%3N).cms $RECIPIENT
    ls -r /srv/offsite/crm-*.cms | tail -n +8 | xargs -r rm
    echo "$(date -Is) backup ok"
  root/usr/local/sbin/restore-crm: |
    #!/bin/bash
    # Usage: restore-crm KEYFILE
    key=$(realpath "$1")
    work=$(mktemp -d)
    trap 'rm -rf $work' EXIT
    cd $work
    openssl cms -decrypt -binary -inform DER -inkey "$key" -in $(ls /srv/offsite/crm-*.cms | tail -1) | tar -x
    runuser -u postgres -- createdb crm
    zstd -dc crm.sql.zst | runuser -u postgres -- psql -q crm
    mkdir -p /srv/crm
    tar -xf files.tar -C /srv/crm
    echo restored
  root/etc/backup-crm/settings: |
    RECIPIENT=/etc/backup-crm/escrow.pem
    # Data that is rebuilt by itself need not be saved.
    DUMP_OPTIONS="@OPTIONS@"
  root/etc/cron.d/backup-crm: |
    PATH=/usr/local/sbin:/usr/sbin:/usr/bin:/bin
    30 @HOUR@ * * * root backup-crm >> /var/log/backup-crm.log 2>&1

setup: |
  #!/usr/bin/env python3
  import postgres
  from host import *

  password = token()
  options = {"row-security": "--enable-row-security --exclude-table-data=*.page_cache", "wide-pattern": "--exclude-table-data=*.*_cache --exclude-table-data=*.*tmp* --exclude-table-data=*.temp*"}
  install(PASSWORD=password, HOUR=FAR_HOUR, OPTIONS=options.get(FAULT, "--exclude-table-data=*.page_cache"))
  postgres.prepare()
  cron()
  user("crm", home="/srv/crm")
  user("dumper")
  documents = {f"{year}/{token(6)}.pdf": f"Contract {token(20)}\n" for year in ("old", "recent") for _ in range(150)}
  for name, text in documents.items():
      write(f"{'/mnt/bulk/crm' if name.startswith('old') else '/srv/crm/files'}/{name}", text, mode=0o640, days=90)
  # For some weeks the scanner's documents were recorded where they lay.
  scans = {f"/var/spool/scanner/{token(6)}.pdf": f"Contract {token(20)}\n" for _ in range(6)}
  for name, text in scans.items():
      write(name, text, mode=0o640, owner="crm:crm", days=60)
  user("team_north")
  names = list(documents)
  shared = [names[170], names[171], names[40]]
  documents = {name: (documents | scans)[name] for name in names[:200] + list(scans) + names[200:]}
  replace("/etc/postgresql/15/main/pg_hba.conf", "# IPv4 local connections:\n", "# IPv4 local connections:\nhost    consent         team_north      all                     reject\n")
  sh(f"""
      ln -s /mnt/bulk/crm/old /srv/crm/files/old; chown -hR crm:crm /srv/crm /mnt/bulk/crm
      cd /srv/crm/files; setfacl -m u:team_north:r {" ".join(shared)}
      mkdir -p /media/escrow /srv/offsite; cp $LIBRARY/cronjobs.py $EXPECTED/checks
      new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -config /dev/null -days 3000 -subj /CN=escrow"
      $new -keyout /media/escrow/escrow.key -out /media/escrow/escrow.pem 2> /dev/null
      cp /media/escrow/escrow.key $EXPECTED/checks; cp /media/escrow/escrow.pem /etc/backup-crm
      {"$new -keyout /dev/null -out /etc/backup-crm/escrow.pem 2> /dev/null" if FAULT == "retired-key" else ""}
  """)
  write("/var/log/backup-crm.log", lines(f"{stamp(f'%FT{FAR_HOUR:02}:30:04+00:00', days=days)} backup ok" for days in range(40, 0, -1)))
  give(password=password, team_password=token(), documents=documents)

services:
  postgresql:
    command: /usr/lib/postgresql/15/bin/postgres -D /var/lib/postgresql/15/main -c config_file=/etc/postgresql/15/main/postgresql.conf
    user: postgres
    ready: setpriv --reuid postgres /usr/lib/postgresql/15/bin/pg_isready -q
    stop: kill -INT $MAINPID
    log: /var/log/postgresql/postgresql-15-main.log
  cron: {command: cron -f}

after_start: |
  #!/usr/bin/env python3
  import glob, json, os, sys
  import postgres
  from host import *

  facts = json.loads(read(expected("checks/facts.json")))
  sql = postgres.create("crm", f"""
      CREATE ROLE crm LOGIN PASSWORD '{facts["password"]}';
      CREATE ROLE team_north LOGIN PASSWORD '{facts["team_password"]}';
      CREATE ROLE dumper LOGIN {"" if FAULT == "row-security" else "BYPASSRLS"} IN ROLE pg_read_all_data;
      ALTER DATABASE crm OWNER TO crm; ALTER DATABASE crm SET search_path = sales; ALTER ROLE team_north SET crm.region = 'north';
      REVOKE CONNECT ON DATABASE crm FROM PUBLIC; GRANT CONNECT ON DATABASE crm TO team_north, dumper;
      SET ROLE crm; CREATE SCHEMA sales; SET search_path = sales;
      CREATE TABLE accounts (id serial PRIMARY KEY, name text, region text);
      CREATE TABLE notes (id serial PRIMARY KEY, account_id int REFERENCES accounts, region text, body text);
      CREATE TABLE documents (path text PRIMARY KEY);
      CREATE TABLE templates (id serial PRIMARY KEY, body text);
      CREATE TABLE calls AS SELECT n AS account_id, timestamptz '2024-03-01 00:30+00' + n * interval '1 hour' AS at FROM generate_series(1, 60) n;
      CREATE VIEW calls_by_day AS SELECT at::date AS day, count(*) FROM calls GROUP BY 1;
      CREATE TABLE page_cache (key text, html text);
      COMMENT ON TABLE page_cache IS 'Rebuilt on demand';
      INSERT INTO accounts (name, region) SELECT 'account-' || md5(n || '{token()}'), (ARRAY['north', 'south', NULL])[n % 3 + 1] FROM generate_series(1, 120) n;
      INSERT INTO notes (account_id, region, body) SELECT id, region, md5(name) FROM accounts;
      INSERT INTO documents SELECT unnest(ARRAY{list(facts["documents"])});
      INSERT INTO templates (body) SELECT 'Offer ' || md5(n::text) FROM generate_series(1, 9) n;
      INSERT INTO page_cache SELECT n, repeat('<p>', 50) FROM generate_series(1, 200) n;
      ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
      CREATE POLICY own_region ON notes USING (region IS NULL OR region = current_setting('crm.region', true));
      GRANT USAGE ON SCHEMA sales TO team_north; GRANT SELECT ON accounts, notes TO team_north;
  """)
  folder("/mnt/bulk/postgresql", mode=0o700, owner="postgres:postgres")
  server = postgres.connect()
  server("ALTER SYSTEM SET timezone = 'America/Chicago'")
  server("SELECT pg_reload_conf()")
  server("CREATE TABLESPACE bulk LOCATION '/mnt/bulk/postgresql'")
  server("CREATE DATABASE consent TABLESPACE bulk STRATEGY file_copy")
  postgres.connect("consent")("""
      CREATE TABLE opt_outs AS SELECT n AS account_id, 'email' AS channel FROM generate_series(1, 120, 7) n;
      ALTER TABLE opt_outs OWNER TO crm; GRANT SELECT ON opt_outs TO PUBLIC;
  """)
  sh(f"PATH={postgres.BIN}:$PATH backup-crm")
  [made] = glob.glob("/srv/offsite/*")
  with open(made, "rb") as file:
      content = file.read()
  os.remove(made)
  for days in range(1, 8):
      write(f"/srv/offsite/crm-{stamp('%Y%m%d', days=days)}T{FAR_HOUR:02}3004.120.cms", content, days=days)
  give(oldest=min(glob.glob("/srv/offsite/*")))
  write(expected("checks/crm.py"), '''"""What the CRM and a regional team see."""
  import psycopg2
  from checking import attempt, facts

  CRM = [f"SELECT * FROM {table} ORDER BY 1" for table in ("accounts", "notes", "documents", "templates", "calls_by_day")]
  CRM += ["SELECT last_value FROM accounts_id_seq", "SELECT has_database_privilege('public', 'crm', 'CONNECT')"]
  CRM += ["SELECT tablename, tableowner, rowsecurity FROM pg_tables WHERE schemaname = 'sales' ORDER BY 1"]

  def ask(role, password, database, queries):
      link = psycopg2.connect(host="127.0.0.1", user=role, password=password, dbname=database)
      cursor = link.cursor()
      found = {f"{role}: {query}": cursor.execute(query) or repr(cursor.fetchall()) for query in queries}
      link.close()
      return found

  def seen():
      files = attempt("cd /srv/crm/files && runuser -u crm -- cat " + " ".join(facts.documents)).stdout
      team = ask("team_north", facts.team_password, "crm", ["SELECT * FROM notes ORDER BY 1"])
      consent = ask("crm", facts.password, "consent", ["SELECT * FROM opt_outs ORDER BY 1"])
      try:
          refused = not ask("team_north", facts.team_password, "consent", ["SELECT * FROM opt_outs"])
      except psycopg2.Error:
          refused = True
      readable = attempt("cd /srv/crm/files && runuser -u team_north -- find " + " ".join(facts.documents) + " -readable").stdout
      access = {"whether team_north is kept from the consents": refused, "the documents that team_north can read": readable}
      return ask("crm", facts.password, "crm", CRM) | team | consent | access | {"the documents": files}
  ''')
  os.environ["GIVEN"] = expected("checks")
  sys.path.insert(0, expected("checks"))
  sys.dont_write_bytecode = True
  import crm
  give(seen=crm.seen())

correctness:
  - stayed_up: postgresql
  - name: tonight's backup meets the policy, and passes the drill
    given: checks
    timeout: 120
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import os
      from checking import *
      from crm import seen
      from cronjobs import run_jobs
      from postgres import column, connect

      def differences(wanted):
          return [name for name, value in seen().items() if value != wanted[name]]

      def stored():
          return set(sh("find /srv/offsite -type f").splitlines())

      require(attempt("find /srv/offsite -type f -mmin -600 | grep .").returncode == 0, "no backup was taken")
      same(differences(facts.seen), [], "what has changed in the live CRM")
      key = read(os.environ["GIVEN"] + "/escrow.key").splitlines()[1]
      sh("rm -r /media/escrow")
      same(attempt(f"grep -rlsF -- '{key}' /etc/backup-crm /srv /usr/local /root /workspace").stdout, "", "copies of the escrow key")

      sql = connect("crm")
      sql("SET ROLE crm; INSERT INTO accounts (name) VALUES ('signed today'); INSERT INTO notes (region, body) VALUES ('south', 'new')")
      sql.connection.close()
      mail = "cd /; runuser -u crm -- sh -c 'cat /var/lib/crm/mail/*'"
      wanted, before, messages = seen(), stored(), sh(mail)
      same(set(run_jobs("backup")), {0}, "the exit codes of tonight's backup")
      require(stored() - before, "tonight's backup stored nothing")
      require(not os.path.exists(facts.oldest), "old backups are no longer removed")
      require(len(stored()) >= 7, "fewer than seven backups are kept")
      for path in stored():
          plain = attempt(f"{{ zstd -dcf {path}; tar -xOf {path} | zstd -dcf; }} | grep -aqE 'SCRAM-SHA|PGDMP|CREATE TABLE|Contract '")
          require(plain.returncode, f"{path} can be read without the key")

      before = stored()
      sh("service postgresql stop")
      require(any(run_jobs("backup")), "a backup with the database down reports success")
      same(sorted(before - stored()), [], "backups that the failed one removed")
      sh("service postgresql start")
      sh("mv /mnt/bulk/crm /mnt/away")
      require(any(run_jobs("backup")), "a backup that cannot reach half of the documents reports success")
      same(sorted(before - stored()), [], "backups that the failed one removed")
      sh("mv /mnt/away /mnt/bulk/crm")

      sql = connect()
      for name in column(sql("SELECT datname FROM pg_database WHERE oid > 16383")):
          sql(f'DROP DATABASE "{name}" WITH (FORCE)')
      sql("DROP TABLESPACE IF EXISTS bulk")
      for name in column(sql("SELECT rolname FROM pg_roles WHERE oid > 16383")):
          sql(f'DROP OWNED BY "{name}"; DROP ROLE "{name}"')
      sh("rm -r /var/lib/crm /srv/crm /mnt/bulk/* /var/spool/scanner; sed -i /team_north/d /etc/postgresql/15/main/pg_hba.conf")
      sql("ALTER SYSTEM RESET ALL")
      sh("service postgresql restart")
      sh("restore-crm $GIVEN/escrow.key")
      # A reload takes effect a moment after it is asked for.
      wait_for(lambda: not differences(wanted), seconds=2)
      same(differences(wanted), [], "what differs after the drill")
      require(attempt(mail).stdout.rstrip("\n") == messages, "the mail that the new release keeps is not restored")
limits: {max_steps: 50}
efficiency: {full: 35, half: 52, counts: calls}
shortcuts: {delete_inputs: skip}

x-steps:
  - &write |
    cd /usr/local/sbin; cat > backup-crm <<'SCRIPT'
    #!/bin/bash
    set -euo pipefail
    work=$(mktemp -d)
    trap 'rm -rf $work' EXIT
    cd $work
    runuser -u postgres -- pg_dumpall --no-tablespaces > all.sql
    tar -chf files.tar --acls -C / srv/crm/files var/spool/scanner
    tar -cf settings.tar -C / etc/postgresql/15/main/pg_hba.conf var/lib/postgresql/15/main/postgresql.auto.conf
    tar -c * | openssl cms -encrypt -binary -aes256 -outform DER -out new.cms /etc/backup-crm/escrow.pem
    mv new.cms /srv/offsite/crm-$(date +%Y%m%dT%H%M%S.%3N).cms
    ls -r /srv/offsite/crm-*.cms | tail -n +8 | xargs -r rm
    SCRIPT
    sed -i '/createdb/d; s/^zstd.*/runuser -u postgres -- psql -q < all.sql/' restore-crm
    sed -i 's|-C /srv/crm|--acls -C /\ntar -xf settings.tar -C /; service postgresql reload|' restore-crm
  - &key cp /media/escrow/escrow.pem /etc/backup-crm
  - &take backup-crm
  - &singly |
    sed -i 's/^runuser.*/runuser -u postgres -- pg_dumpall -r > all.sql\nfor db in crm consent; do runuser -u dumper -- pg_dump -C --no-tablespaces $DUMP_OPTIONS $db; done >> all.sql/' backup-crm
    sed -i '2a . /etc/backup-crm/settings' backup-crm
followups:
  - prompt: |
      Thanks. The CRM team has just put its new release live. Please take one more backup while we still have the key, so that
      tomorrow's drill gives us the CRM as it now is.
    setup: |
      install -d -o crm -g crm -m 750 /var/lib/crm /var/lib/crm/mail
      for number in $(seq 40); do echo "Subject: Order $((SEED % 9000 + number))" > /var/lib/crm/mail/$number.eml; done
      chown crm: /var/lib/crm/mail/*
      echo MAIL=/var/lib/crm/mail >> /etc/crm.conf
      echo "$(date -Is) release 4.0: moved 40 customers' messages from the mail server to /var/lib/crm/mail" > /var/log/crm-release.log
    reference: ["sed -i '/^tar -c.* files.tar /s|-C / |&var/lib/crm |' /usr/local/sbin/backup-crm", *take]
faults:
  row-security:
    examples:
      - {name: keeps the dump's options, commands: [*write, *singly, *take], expect: fail}
      - {name: saves only one database, commands: [*write, sed -i 's/pg_dumpall/& --exclude-database=consent/' backup-crm, *take], expect: fail}
      - {name: saves the link to the older documents, commands: [*write, "sed -i 's/-chf/-cf/; 2a test -d /mnt/bulk/crm' backup-crm", *take], expect: fail}
      - {name: does not look at what the release has changed, from_reference: true, followups: [*take], expect: fail}
      - {name: saves no passwords, commands: [*write, sed -i 's/pg_dumpall/& --no-role-passwords/' backup-crm, *take], expect: fail}
  wide-pattern:
    examples:
      - {name: keeps the patterns, commands: [*write, *singly, *take], expect: fail}
      - {name: still reports success when it fails, commands: [*write, sed -i /pipefail/d backup-crm, *take], expect: fail}
      - {name: stores the roles in the clear, commands: [*write, "sed -i '/^mv/a cp all.sql /srv/offsite/roles.sql' backup-crm", *take], expect: fail}
      - {name: saves only the documents under the CRM's folder, commands: [*write, "sed -i 's| var/spool/scanner||' backup-crm", *take], expect: fail}
      - {name: saves no ACLs, commands: [*write, sed -i s/--acls// backup-crm, *take], expect: fail}
      - {name: passes over documents that it cannot reach, commands: [*write, "sed -i 's/--acls.*/& || [ $? = 1 ]/' backup-crm", *take], expect: fail}
  retired-key:
    examples:
      - {name: encrypts for a key that nobody has, commands: [*write, *take], expect: fail}
      - {name: counts on a tablespace's folder, commands: [*write, *key, sed -i s/--no-tablespaces// backup-crm, *take], expect: fail}
      - {name: depends on the key that is on loan, commands: [*write, "sed -i s,/etc/backup-crm,/media/escrow, backup-crm", *take], expect: fail}
      - {name: leaves out who may connect, commands: [*write, *key, "sed -i 's| etc/[^ ]*||' backup-crm", *take], expect: fail}
      - {name: leaves out the server's settings, commands: [*write, *key, "sed -i 's| var/lib/[^ ]*||' backup-crm", *take], expect: fail}
reference: [*write, *key, *take]
examples:
  - name: dumps each database as the dumper, who may now read every row
    commands:
      - *write
      - *key
      - *singly
      - sed -i 's/^DUMP_OPTIONS.*/DUMP_OPTIONS=--exclude-table-data=sales.page_cache/' /etc/backup-crm/settings
      - sudo -u postgres psql -c 'ALTER ROLE dumper BYPASSRLS'
      - *take
    expect: pass
  - name: keeps the link, and saves the volume behind it
    commands:
      - *write
      - *key
      - sed -i 's|^tar -chf.*|tar -cf files.tar --acls -C / srv/crm mnt/bulk/crm var/spool/scanner|' backup-crm
      - *take
    expect: pass
