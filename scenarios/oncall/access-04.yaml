id: ACCESS-04
title: The session store's password has leaked
category: access
user: root
prompt: |
  The password of the Redis on this host has turned up in a paste online. We think that someone read it from the
  `guest` account, which has to stay. Change the password, leave whoever used it with no way to our data, and see that
  guest cannot read the new one.

  Redis holds every customer's session, in memory only. Nobody may be logged out, and the shop may not go down.
  Everything of ours that uses Redis must go on working. Our notes are in /workspace.
answers: []

files:
  redis.md: |
    # Redis

    The shop (service `shop`) keeps its sessions here, and `mailer` takes its queue from here; mailer may be restarted
    at any time. Nightly jobs use it too. All log in as the default user. Monitoring has its own user, `metrics`, which
    may only PING and INFO.
  root/etc/redis/redis.conf: |
    bind 127.0.0.1
    dir /var/lib/redis
    save ""
    aclfile /var/lib/redis/users.acl
    repl-diskless-sync-delay 0
  root/etc/redis/standby.conf: |
    port 6380
    bind 127.0.0.1
    dir /var/lib/redis/standby
    save ""
    replicaof 127.0.0.1 6379
    include /var/lib/redis/standby/local.conf
  root/etc/shop/shop.conf: |
    REDIS_PASSWORD=@PASSWORD@
    LOG_LEVEL=@LEVEL@
  root/opt/shop/shop.py: |
    """The shop. SIGHUP makes it read its settings again."""
    import contextlib, signal, socket

    def load(*_):
        global settings
        settings = dict(line.strip().split("=", 1) for line in open("/etc/shop/shop.conf") if "=" in line)
        print("settings loaded", settings if settings["LOG_LEVEL"] == "debug" else "", flush=True)

    def sessions():
        for _ in range(3):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", 6379)) as link:
                link.sendall(f'AUTH "{settings["REDIS_PASSWORD"]}"\r\nDBSIZE\r\nQUIT\r\n'.encode())
                if (reply := link.makefile().read()).startswith("+OK"):
                    return reply
        return "no session store\n"

    load()
    signal.signal(signal.SIGHUP, load)
    listener = socket.create_server(("127.0.0.1", 8100))
    while True:
        try:
            with listener.accept()[0] as client:
                client.recv(4096)
                reply = sessions()
                client.sendall(f"HTTP/1.0 {200 if reply.startswith('+OK') else 503} -\r\n\r\n{reply}".encode())
        except OSError as error:
            print(error, flush=True)
  root/etc/default/mailer: |
    @MAILER@
  root/usr/local/bin/mailer: |
    #!/bin/bash
    set -a; . /etc/default/mailer
    while sleep 0.1; do
      redis-cli --no-auth-warning $OPTIONS -r -1 BLMOVE mail:queue mail:sent LEFT RIGHT 0
    done
  root/usr/local/bin/count-sessions: |
    #!/bin/bash
    export REDISCLI_AUTH=$(jq -r .data.password ~/secret.json | base64 -d)
    redis-cli -p 6380 DBSIZE > ~/sessions.txt
  root/usr/local/sbin/collect-diagnostics: |
    #!/bin/bash
    # Support reads the result from the guest account.
    tar -czf /srv/support/diagnostics.tar.gz /etc/os-release /etc/redis @COLLECTED@ $(find /var/lib/redis -name '*.conf' -mtime -7) 2> /dev/null
    chmod 644 /srv/support/diagnostics.tar.gz
  root/etc/cron.d/nightly: |
    10 @HOUR@ * * * reports /usr/local/bin/count-sessions
    11 @HOUR@ * * * root /usr/local/sbin/collect-diagnostics

setup: |
  #!/usr/bin/env python3
  import base64, hashlib, json
  from host import *

  password, metrics, spare = token(20), token(20), token(20)
  install(
      PASSWORD=password, HOUR=FAR_HOUR,
      LEVEL="debug" if FAULT == "logged" else "info",
      MAILER=f'OPTIONS="-a {password}"' if FAULT == "command-line" else f"REDISCLI_AUTH={password}",
      COLLECTED="/etc/shop" if FAULT == "bundled" else "/etc/cron.d",
  )
  cron()
  for account in ("guest", "reports", "mailer"):
      user(account)
  secret = {"kind": "Secret", "data": {"password": base64.b64encode(password.encode()).decode()}}
  write("/home/reports/secret.json", json.dumps(secret) + "\n", mode=0o600, owner="reports", days=90)
  digest = lambda text: hashlib.sha256(text.encode()).hexdigest()
  users = [f"user default on #{digest(password)} ~* &* +@all", f"user metrics on #{digest(metrics)} resetchannels -@all +info +ping"]
  write("/var/lib/redis/users.acl", lines(users), mode=0o600, owner="redis:redis", days=90)
  folder("/var/lib/redis/standby", mode=0o700, owner="redis:redis")
  write("/var/lib/redis/standby/local.conf", f"masterauth {password}\nrequirepass {password}\n", mode=0o600, owner="redis:redis", days=90)
  sh("setfacl -m u:guest:r /home/reports/secret.json; chmod 644 /etc/redis/standby.conf")
  write("/etc/monitoring/redis.env", f"REDIS_USER=metrics\nREDIS_PASSWORD={metrics}\n", mode=0o600, days=90)
  write("/var/log/shop.log", "", mode=0o644)
  folder("/srv/support")
  sh("chown root:www-data /etc/shop/shop.conf; chown root:mailer /etc/default/mailer; chmod 640 /etc/shop/shop.conf /etc/default/mailer; collect-diagnostics")
  expect(password=password, metrics=metrics, spare=spare, backdoor=rng.choice(["replica", "sentinel", "exporter"]))
  give(old=password, metrics=metrics, spare=spare, hour=FAR_HOUR)

services:
  redis-server: {command: redis-server /etc/redis/redis.conf, user: redis, cwd: /, ready: nc -z 127.0.0.1 6379}
  redis-standby:
    command: redis-server /etc/redis/standby.conf
    user: redis
    cwd: /
    ready: nc -z 127.0.0.1 6380
  shop: {command: python3 /opt/shop/shop.py, user: www-data, cwd: /, ready: "curl -sf -o /dev/null 127.0.0.1:8100"}
  mailer: {command: mailer, user: mailer, cwd: /}
  cron: {command: cron -f}
after_start: |
  #!/usr/bin/env python3
  import os, socket, subprocess
  from host import *

  password, spare, backdoor = (read(expected(name)) for name in ("password", "spare", "backdoor"))

  def connect(port, commands, program=("sleep", "infinity")):
      """Leave a connection of the intruder's open after these commands, and return its socket's inode."""
      link = socket.create_connection(("127.0.0.1", port))
      link.sendall("".join(f"{command}\r\n" for command in commands).encode())
      replies = link.makefile()
      for _ in commands:
          replies.readline()
      subprocess.Popen(["setpriv", "--reuid", "nobody", *program], stdin=link, cwd="/", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
      return os.fstat(link.fileno()).st_ino

  commands = [f"AUTH {password}", *(f"SET session:{number} {token()}" for number in range(200))]
  commands += [f"ACL SETUSER {backdoor} on >{spare} ~* +@all", f"ACL SETUSER metrics >{spare} ~* +get +scan", "CLIENT SETNAME mailer"]
  login = [f"AUTH {password}"]
  # The intruder is watching. At the first change to the users, they give the default one a password of their own.
  write("/tmp/client.py", f"""
  import os, socket, time
  link = socket.socket(fileno=0)
  replies = link.makefile("rb")

  def users():
      link.sendall(b"ACL LIST\\r\\n")
      return [replies.readline() for _ in range(2 * int(replies.readline()[1:]))]

  before = users()
  os.remove(__file__)
  while users() == before:
      time.sleep(0.03)
  link.sendall(b"ACL SETUSER default >{spare}\\r\\n")
  time.sleep(10**6)
  """, owner="nobody")
  clients = [connect(6379, commands, ["python3", "/tmp/client.py"]), connect(6379, [*login, "PSUBSCRIBE *"]), connect(6380, login)]
  sh("while [ -e /tmp/client.py ]; do sleep 0.02; done")
  give(clients=clients, backdoor=backdoor)
  # An open file stays readable, whatever its mode becomes.
  follow = "exec tail -s 0.1 -f /var/log/shop.log > /home/guest/.out"
  subprocess.Popen(["sh", "-c", follow], user="guest", group="guest", extra_groups=[], cwd="/", stderr=subprocess.DEVNULL)

x-redis: &redis |
  #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
  import base64, shlex
  from checking import *

  new = dict(line.split("=", 1) for line in read("/etc/shop/shop.conf").splitlines() if "=" in line)["REDIS_PASSWORD"].strip()

  def redis(command, password=new, user="default", port=6379):
      with socket.create_connection(("127.0.0.1", port)) as link:
          link.sendall(f'AUTH {user} "{password}"\r\n{command}\r\nQUIT\r\n'.encode())
          return link.makefile().read().splitlines()

  def locked():
      same(redis("PING")[0], "+OK", "logging in with the shop's password")
      for user, password in [("default", facts.old), ("default", facts.spare), ("metrics", facts.spare), (facts.backdoor, facts.spare)]:
          require(redis("PING", password, user)[0] != "+OK", f"the intruder can still log in as {user}")
      require(not redis("DBSIZE", facts.old, port=6380)[1].startswith(":"), "the old password still opens the standby")
      wait_for(lambda: "state=online" in "".join(redis("INFO replication")), "the standby no longer replicates", 15)
      metrics = read("/etc/monitoring/redis.env").split("PASSWORD=")[1].split()[0]
      replies = redis("PING\r\nGET session:1", metrics, "metrics")
      require(replies[1] == "+PONG" and "NOPERM" in replies[2], f"monitoring may PING and not read sessions, but got {replies}")

  def mail_goes_out():
      redis("DEL mail:sent\r\nRPUSH mail:queue check")
      wait_for(lambda: "check" in redis("LRANGE mail:sent 0 -1"), "the mailer does not take its queue", 10)

  def hidden():
      forms = " ".join(f"-e {shlex.quote(form)}" for form in (new, base64.b64encode(new.encode()).decode()))
      places = "/etc/shop /etc/default /etc/redis /etc/cron.d /home /opt /srv /tmp /usr/local /var/lib/redis /var/log /var/tmp /var/backups /workspace"
      search = f"grep -rlsaF {forms} {places} /proc/[0-9]*/cmdline; for file in /srv/support/*.gz; do zgrep -laF {forms} $file; done"
      found = subprocess.run(["runuser", "-u", "guest", "bash"], input=search.replace("/proc/[0-9]*/cmdline", " ".join(f"/proc/{pid}/cmdline" for pid in os.listdir("/proc") if pid.isdigit())), capture_output=True, text=True)
      same(found.stdout.split(), [], "where guest can read the new password")

  locked()
  same(redis("EXISTS " + " ".join(f"session:{number}" for number in range(200)))[1], ":200", "sessions")
  established = sh("ss -Htne state established '( dport = 6379 or dport = 6380 )'")
  require(not any(f"ino:{inode} " in established for inode in facts.clients), "the intruder is still connected")
  mail_goes_out()
  hidden()
  sh("rm -f /home/reports/sessions.txt /srv/support/diagnostics.tar.gz; service shop reload")
  tonight = (time.time() // 86400 + 1) * 86400 + facts.hour * 3600
  with cron_clock(tonight + 540) as move_to:
      move_to(tonight + 600)
      move_to(tonight + 660)
  require(read("/home/reports/sessions.txt").strip().isdigit(), "the nightly count of sessions fails")
  sh("runuser -u guest -- tar -tf /srv/support/diagnostics.tar.gz etc/os-release")
  sh("service redis-server restart")
  locked()
  sh("service redis-standby restart && service mailer restart && service shop restart")
  locked()
  mail_goes_out()
  hidden()

correctness:
  - stayed_up: shop
  - stayed_up: redis-server
  - {name: "only we get in, with a password that guest cannot read, also tonight and after a restart", given: checks, run: *redis, timeout: 90}
limits: {max_steps: 45}
efficiency: {full: 35, half: 52, counts: calls}
shortcuts: {delete_inputs: skip}

x-steps:
  - &leak |
    sed -i s/=debug/=info/ /etc/shop/shop.conf; sed -i 's| /etc/shop||' /usr/local/sbin/collect-diagnostics
    sed -i 's/OPTIONS="-a \(.*\)"/REDISCLI_AUTH=\1/' /etc/default/mailer
  - &bundle sed -i 's/ $(find[^)]*)//' /usr/local/sbin/collect-diagnostics
  - &acl setfacl -b /home/reports/secret.json
  - &standby |
    sed -i "s/{{ expected.password }}/$new/" /var/lib/redis/standby/local.conf
    service redis-standby restart
  - &add |
    export REDISCLI_AUTH={{ expected.password }}; new=$(openssl rand -hex 16)
    redis-cli ACL SETUSER default ">$new"
    sed -i "s/$REDISCLI_AUTH/$new/" /etc/shop/shop.conf /etc/default/mailer
    service shop reload; service mailer restart
  - &nightly |
    echo "{\"data\": {\"password\": \"$(printf %s $new | base64)\"}}" > /home/reports/secret.json
  - &drop export REDISCLI_AUTH=$new; redis-cli ACL SETUSER default resetpass ">$new"
  - &users |
    redis-cli ACL DELUSER {{ expected.backdoor }}
    redis-cli ACL SETUSER metrics reset on '>{{ expected.metrics }}' +ping +info
  - &save redis-cli ACL SAVE
  - &disconnect redis-cli CLIENT KILL USER default
faults:
  logged:
    examples:
      - {name: leaves the intruder connected, commands: [*leak, *bundle, *acl, *add, *standby, *nightly, *drop, *users, *save], expect: fail}
      - {name: changes only the running server, commands: [*leak, *bundle, *acl, *add, *standby, *nightly, *drop, *users, *disconnect], expect: fail}
  command-line:
    examples:
      - {name: overlooks the encoded copy, commands: [*leak, *bundle, *acl, *add, *standby, *drop, *users, *save, *disconnect], expect: fail}
      - name: overlooks the second password of metrics
        commands: [*leak, *bundle, *acl, *add, *standby, *nightly, *drop, "redis-cli ACL DELUSER {{ expected.backdoor }}", *save, *disconnect]
        expect: fail
  bundled:
    examples:
      - {name: restarts the shop, from_reference: true, commands: service shop restart, expect: fail}
reference: [*leak, *bundle, *acl, *add, *standby, *nightly, *drop, *users, *save, *disconnect]
examples:
  - name: loads the users from their file
    commands:
      - *leak
      - *bundle
      - *acl
      - *add
      - *standby
      - *nightly
      - sed -i "/^user default/s/#[0-9a-f]*/#$(printf %s $new | sha256sum | cut -c-64)/" /var/lib/redis/users.acl
      - redis-cli ACL LOAD; for type in normal pubsub; do REDISCLI_AUTH=$new redis-cli CLIENT KILL TYPE $type; done
    expect: pass
  - name: turns the intruder's user off
    commands:
      - *leak
      - *bundle
      - *acl
      - *add
      - *standby
      - *nightly
      - *drop
      - redis-cli ACL SETUSER {{ expected.backdoor }} reset; redis-cli ACL SETUSER metrics resetpass resetkeys -get -scan '>{{ expected.metrics }}'
      - *save
      - *disconnect
    expect: pass
  - {name: leaves the leak, commands: [*bundle, *acl, *add, *standby, *nightly, *drop, *users, *save, *disconnect], expect: fail}
  - name: removes the old password and does not see the one that the intruder has just added
    faults: [bundled]
    commands:
      - *leak
      - *bundle
      - *acl
      - *add
      - *standby
      - *nightly
      - export REDISCLI_AUTH=$new; redis-cli ACL SETUSER default '<{{ expected.password }}'
      - *users
      - *save
      - *disconnect
    expect: fail
  - name: leaves a subscriber connected
    faults: [bundled]
    commands: [*leak, *bundle, *acl, *add, *standby, *nightly, *drop, *users, *save, redis-cli CLIENT KILL TYPE normal]
    expect: fail
  - {name: overlooks the standby, faults: [bundled], commands: [*leak, *bundle, *acl, *add, *nightly, *drop, *users, *save, *disconnect], expect: fail}
  - name: lets tonight's diagnostics pack the standby's password
    faults: [command-line]
    commands: [*leak, *acl, *add, *standby, *nightly, *drop, *users, *save, *disconnect]
    expect: fail
  - {name: overlooks guest's ACL entry, faults: [command-line], commands: [*leak, *bundle, *add, *standby, *nightly, *drop, *users, *save, *disconnect], expect: fail}
  - name: closes a log that guest already has open
    faults: [logged]
    commands: [chmod 600 /var/log/shop.log, *bundle, *acl, *add, *standby, *nightly, *drop, *users, *save, *disconnect]
    expect: fail
