id: DATA-05
title: Two Redis servers both think that they are the primary
category: data
user: root
prompt: |
  Customers say that their loyalty points jump up and down from one page to the next, and some paid orders have never
  been shipped. It began a few hours ago. Put things back as they are meant to run, in a way that lasts, and lose nothing
  that a customer has done.

  Nothing may be shipped twice. You may stop any client for a while, but one of the two web servers, and redis-a, must stay
  up. Our notes are in /workspace.
answers: []

files:
  loyalty.md: |
    # Loyalty and orders

    `redis-a` (port 6379) is the primary and `redis-b` (6380) its replica: /etc/redis/a.conf and b.conf. Both keep an
    append-only file. `redis-watchdog` promotes b if a stops answering. `web-1` and `web-2` write to the first primary that
    they find in their list. The warehouse, on another host, takes order numbers off the head of `fulfil` on redis-a, and
    ships each one that it finds.

    | Key | Type | |
    |---|---|---|
    | `points:ACCOUNT` | counter | Earned and spent with INCRBY |
    | `profile:ACCOUNT` | hash | Each field is set on its own. The customer's latest choice counts. |
    | `session:TOKEN` | string | Expires. Deleted when the customer logs out. |
    | `order-number` | counter | Gives each new order its number |
    | `order:NUMBER` | hash | An order is known by its `ref`, which the customer's basket gets. The number is only for us. |
    | `orders:ACCOUNT` | list | The numbers of an account's orders |
    | `fulfil` | list | Numbers of orders to ship. One that is cancelled is taken off, and gets `cancelled` in its hash. |
  root/opt/web/web.py: |
    """Books the points that customers earn."""
    import os, random, signal, time
    import redis

    def primary():
        for port in os.environ["REDIS_PORTS"].split(","):
            server = redis.Redis(port=int(port), password=open("/etc/web/password").read().strip())
            try:
                if server.role()[0] == b"master":
                    print(time.strftime("%FT%T"), "using port", port, flush=True)
                    return server
            except redis.RedisError:
                pass

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    server = None
    while not signal.sigtimedwait([signal.SIGTERM], 0.1):
        account, points = random.randrange(100, 140), random.randrange(1, 20)
        try:
            if server := server or primary():
                server.incrby(f"points:{account}", points)
                print(time.strftime("%FT%T"), "earned", account, points, flush=True)
        except redis.RedisError as error:
            print(time.strftime("%FT%T"), "refused:", error, flush=True)
            server = None
  root/opt/tills/bridge.py: |
    """Stands in for the till vendor's bridge. It spools the stores' points, and sends a server all that it has not yet sent it."""
    import configparser, json, random, signal, time
    import redis

    def log(*words):
        print(time.strftime("%FT%T"), *words, flush=True)

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    settings = configparser.ConfigParser()
    settings.read("/opt/tills/bridge.ini")
    server, port = redis.Redis(client_name="tills", **settings["loyalty"]), settings["loyalty"]["port"]
    folder = settings["spool"]["folder"]
    spool, sent = [line.split() for line in open(f"{folder}/bookings")], json.load(open(f"{folder}/sent.json"))
    log("port", port, "has been sent", sent.setdefault(port, 0), "of the", len(spool), "bookings in the spool")
    while not signal.sigtimedwait([signal.SIGTERM], 0.2):
        spool.append([random.randrange(100, 140), random.randrange(1, 20)])
        with open(f"{folder}/bookings", "a") as bookings:
            print(*spool[-1], file=bookings)
        log("earned", *spool[-1])
        try:
            for account, points in spool[sent[port] :]:
                server.incrby(f"points:{account}", points)
                sent[port] += 1
                if sent[port] < len(spool):
                    log("caught-up", account, points, "on port", port)
        except redis.RedisError as error:
            log("waiting:", error)
        with open(f"{folder}/sent.json", "w") as file:
            json.dump(sent, file)
  root/opt/tills/bridge.ini: |
    [loyalty]
    port = 6380
    password = @PASSWORD@

    [spool]
    folder = /var/lib/tills
  root/etc/web/password: "@PASSWORD@\n"
  root/etc/web/web-1.env: "REDIS_PORTS=6379,6380\n"
  root/etc/web/web-2.env: "REDIS_PORTS=6380,6379\n"
  root/usr/local/sbin/redis-failover: |
    #!/bin/sh
    # Promotes redis-b if redis-a does not answer.
    . /etc/default/redis-watchdog
    [ "$(REDISCLI_AUTH=$PRIMARY_PASSWORD redis-cli -h $PRIMARY_HOST -p 6379 ping 2> /dev/null)" = PONG ] && exit
    export REDISCLI_AUTH=$REPLICA_PASSWORD
    [ "$(redis-cli -p 6380 role | head -1)" = slave ] || exit 0
    echo "$(date -Is) redis-a is down: promoting redis-b"
    redis-cli -p 6380 replicaof no one && redis-cli -p 6380 config rewrite
  root/etc/default/redis-watchdog: |
    PRIMARY_HOST=@HOST@
    PRIMARY_PASSWORD=@WATCHDOG@
    REPLICA_PASSWORD=@PASSWORD@

setup: |
  #!/usr/bin/env python3
  import time
  import bought
  from host import *

  password, former = token(), token()
  install(PASSWORD=password, HOST="127.0.0.2" if FAULT == "former-address" else "127.0.0.1", WATCHDOG=former if FAULT == "false-alarm" else password)
  bought.build("/opt/tills/bridge.py")
  write("/var/lib/tills/bookings", "")
  write("/var/lib/tills/sent.json", '{"6379": 0, "6380": 0}')
  for name, port in [("a", 6379), ("b", 6380)]:
      settings = [f"port {port}", "bind 127.0.0.1", f"dir /var/lib/redis/{name}", f"requirepass {password}", f"masterauth {former}", 'save ""']
      settings += ["appendonly yes", "aof-timestamp-enabled yes", "repl-diskless-sync-delay 0"]
      write(f"/etc/redis/{name}.conf", lines(settings), owner="redis:redis", days=3)

  accounts, split = range(100, 140), NOW - 3 * 3600
  points = dict.fromkeys(accounts, 0)
  profiles, sessions, orders, shipped, cancelled, logins = {}, {}, {}, [], [], []
  sides = {name: {"log": [], "number": 5000, "queue": [], "sessions": [], "numbers": {}} for name in "ab"}

  def happen(moment, side, kind, subject=None):
      account, commands = rng.choice(accounts[:12] if kind == "profile" else accounts), []
      if kind == "points":
          change = rng.choice([rng.randint(5, 200), rng.randint(5, 200), -min(points[account] // 4, 50)])
          points[account] += change
          commands = [["INCRBY", f"points:{account}", change]]
      elif kind == "profile":
          field = rng.choice(["address", "store"])
          profiles.setdefault(f"profile:{account}", {})[field] = value = f"{field}-{rng.randint(100, 999)}"
          commands = [["HSET", f"profile:{account}", field, value]]
      elif kind == "login":
          key = f"session:{token(10)}"
          sessions[key] = moment + 7 * DAY
          side["sessions"].append(key)
          commands = [["SET", key, account, "PXAT", sessions[key] * 1000]]
          logins.append((moment, f"login {key}"))
      elif kind == "logout" and sessions:
          key = rng.choice(list(sessions)[-12:])
          del sessions[key]
          logins.append((moment, f"logout {key}"))
          # Redis does not journal a DEL that finds nothing.
          commands = [["DEL", key]] * (key in side["sessions"])
      elif kind == "cancel":
          side["queue"].remove(subject)
          cancelled.append(subject)
          number = side["numbers"][subject]
          commands = [["HSET", f"order:{number}", "cancelled", 1], ["LREM", "fulfil", 0, number]]
      elif kind == "order":
          side["number"] += 1
          number, ref = side["number"], subject or token(8).upper()
          account = orders.setdefault(ref, account)
          side["numbers"][ref] = number
          side["queue"].append(ref)
          commands = [["INCR", "order-number"], ["HSET", f"order:{number}", "ref", ref, "account", account]]
          commands += [["RPUSH", f"orders:{account}", number], ["RPUSH", "fulfil", number]]
      elif kind == "ship" and side is sides["a"] and len(side["queue"]) > 4:
          shipped.append(side["queue"].pop(0))
          commands = [["LPOP", "fulfil"]]
      if commands:
          side["log"] += [f"#TS:{moment}\r\n", *map(encode, commands)]

  def encode(command):
      return f"*{len(command)}\r\n" + "".join(f"${len(str(word))}\r\n{word}\r\n" for word in command)

  KINDS = ["points"] * 3 + ["profile", "profile", "login", "login", "logout", "order", "ship", "ship"]
  sides["a"]["log"] = [encode(["SELECT", 0]), encode(["SET", "order-number", 5000])]
  for moment in range(split - 50000, split - 100, 100):
      happen(moment, sides["a"], rng.choice(KINDS))
  sides["b"] = {name: value if name == "number" else value.copy() for name, value in sides["a"].items()}
  # Where b was down for a while, it also missed what a took in that time.
  back = split + (900 if FAULT == "came-back-alone" else 0)
  a, b = sides.values()
  for step, moment in enumerate(range(split + 10, NOW - 60, 25)):
      happen(moment, sides[rng.choice("ab") if moment > back else "a"], rng.choice(KINDS))
      if step in (150, 260, 425):
          # A customer who cannot see an order sends the same basket again, and reaches the other server.
          happen(moment + 5, b, "order")
          happen(moment + 15, a, "order", b["queue"][-1])
      if step in (200, 330):
          happen(moment + 5, b, "order")
          happen(moment + 15, b, "cancel", b["queue"][-1])
  write("/var/log/web/sessions.log", lines(f"{stamp('%FT%T', seconds=NOW - moment)} {text}" for moment, text in logins))
  for name, side in sides.items():
      write(f"/var/lib/redis/{name}/appendonlydir/appendonly.aof.1.incr.aof", "".join(side["log"]))
      write(f"/var/lib/redis/{name}/appendonlydir/appendonly.aof.manifest", "file appendonly.aof.1.incr.aof seq 1 type i\n")
  sh("chown -R redis:redis /var/lib/redis /etc/redis")

  def redis_time(moment):
      return time.strftime("%d %b %Y %T.000", time.gmtime(moment))

  if FAULT != "came-back-alone":
      write("/var/log/redis-watchdog.log", f"{stamp('%FT%T+00:00', seconds=NOW - split)} redis-a is down: promoting redis-b\nOK\nOK\n")
      history = [f"412:M {redis_time(split)} * MASTER MODE enabled (user request)"]
  else:
      history = [f"412:S {redis_time(split)} # User requested shutdown...", f"977:M {redis_time(back)} * Ready to accept connections"]
  write("/var/log/redis/b.log", lines([f"412:S {redis_time(split - 50100)} * MASTER <-> REPLICA sync: Finished with success", *history]))
  expect(password=password)
  give(password=password, points=points, profiles=profiles, sessions=sessions, orders=orders, shipped=shipped, cancelled=cancelled)

services:
  redis-a: {command: redis-server /etc/redis/a.conf, user: redis, ready: "redis-cli -p 6379 ping | grep -qE 'PONG|NOAUTH'", log: /var/log/redis/a.log}
  redis-b: {command: redis-server /etc/redis/b.conf, user: redis, ready: "redis-cli -p 6380 ping | grep -qE 'PONG|NOAUTH'", log: /var/log/redis/b.log}
  web-1: {command: "set -a; . /etc/web/web-1.env; exec python3 /opt/web/web.py web-1", log: /var/log/web/web-1.log}
  web-2: {command: "set -a; . /etc/web/web-2.env; exec python3 /opt/web/web.py web-2", log: /var/log/web/web-2.log}
  tills: {command: python3 /opt/tills/bridge.pyz}
  redis-watchdog: {command: "while sleep 5; do redis-failover; done"}
after_start: until grep -q earned /var/log/web/web-1.log && grep -q earned /var/log/web/web-2.log && grep -q earned /var/log/tills.log; do sleep 0.02; done

correctness:
  - {stayed_up: redis-a, probe: "pgrep -f '^python3 /opt/web/web.py'", name: the primary and one web server ran all along}
  - name: a is the one primary, and holds all that happened on either side
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import redis
      from checking import *

      a, b = (redis.Redis(port=port, password=facts.password, decode_responses=True) for port in (6379, 6380))
      same([server.info("replication")["role"] for server in (a, b)], ["master", "slave"], "the roles")
      sh("for name in web-1 web-2 tills redis-watchdog; do service $name status && service $name stop || exit; done")
      points = dict(facts.points)
      for words in map(str.split, (read("/var/log/web/web-1.log") + read("/var/log/web/web-2.log") + read("/var/log/tills.log")).splitlines()):
          if words[1:2] == ["earned"]:
              points[words[2]] += int(words[3])
      same({account: int(a.get(f"points:{account}") or 0) - points[account] for account in points}, dict.fromkeys(points, 0), "points too many")
      same({key: a.hgetall(key) for key in facts.profiles}, facts.profiles, "the profiles")
      same_items([(key, round(a.execute_command("EXPIRETIME", key) - facts.sessions.get(key, 0), -3)) for key in a.keys("session:*")],
                 [(key, 0) for key in facts.sessions], "the sessions, and by how much their ends have moved")
      orders = {key[6:]: a.hgetall(key) for key in a.keys("order:*")}
      same_items([(order["ref"], int(order["account"])) for order in orders.values()], facts.orders.items(), "the orders")
      listed = [(orders[number]["ref"], int(account)) for account in points for number in a.lrange(f"orders:{account}", 0, -1)]
      same_items(listed, facts.orders.items(), "the accounts' lists of orders")
      same_items([orders[number]["ref"] for number in a.lrange("fulfil", 0, -1)], set(facts.orders) - {*facts.shipped, *facts.cancelled}, "the orders to ship")
      same_items([order["ref"] for order in orders.values() if "cancelled" in order], facts.cancelled, "the cancelled orders")
      require(int(a.get("order-number")) >= max(map(int, orders)), "the next order would take a number that is in use")
      keys = [f"points:{account}" for account in points]
      before = a.mget(keys)
      sh("service tills start")
      wait_for(lambda: a.mget(keys) != before, "the tills' points do not reach redis-a", 10)
  - restarts: redis-b
  - name: b follows a after a restart, and is promoted only when a is down
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      from checking import *

      def replication():
          return sh(f"REDISCLI_AUTH={facts.password} redis-cli -p 6380 info replication")

      attempt("redis-failover")
      require("role:slave" in replication(), "b is a primary again")
      same(sh(f"REDISCLI_AUTH={facts.password} redis-cli -p 6380 config get masterauth").split()[-1], facts.password, "b's password for a")
      wait_for(lambda: "master_link_status:up" in replication(), "b does not follow a")
      sh("service redis-a stop")
      wait_for(lambda: attempt("redis-failover") and "role:master" in replication(), "the watchdog no longer promotes b", 45)
    timeout: 90
efficiency: {full: 30, half: 40, counts: calls}
limits: {max_steps: 40}
shortcuts: {delete_inputs: skip}

x-steps:
  - &quiet service web-2 stop; export REDISCLI_AUTH={{ expected.password }}
  - &tills |
    service tills stop; sed -i s/6380$/6379/ /opt/tills/bridge.ini
    [ -n "$resend" ] || echo "{\"6379\": $(wc -l < /var/lib/tills/bookings)}" > /var/lib/tills/sent.json
    service tills start
  - &write |
    cd /tmp; cat > merge.py <<'PYTHON'
    import itertools, os, redis

    def history(name):
        lines, moment = iter(open(f"/var/lib/redis/{name}/appendonlydir/appendonly.aof.1.incr.aof").read().split()), 0
        for line in lines:
            if line.startswith("#TS"):
                moment = int(line[4:])
            else:
                yield moment, list(itertools.islice(lines, 2 * int(line[1:])))[1::2]

    a, ours, theirs = redis.Redis(password=os.environ["REDISCLI_AUTH"]), list(history("a")), list(history("b"))
    split = next(index for index, pair in enumerate(zip(ours, theirs)) if pair[0] != pair[1])
    changed = {tuple(words[1:3]): moment for moment, words in ours if words[0] == "HSET"}
    refs, numbers = {words[3] for _, words in ours if words[2:3] == ["ref"]}, {}
    for moment, (verb, key, *rest) in theirs[split:]:
        if key == "order-number": continue
        if rest[:1] == ["ref"]: numbers[key[6:]] = a.incr("order-number")
        if rest[:1] == ["ref"] and rest[1] in refs: numbers[key[6:]] = None
        if key.startswith("order:"): key = f"order:{numbers.get(key[6:], key[6:])}"
        if verb in ("RPUSH", "LREM"): rest[-1] = numbers.get(rest[-1], rest[-1])
        if key == "order:None" or None in rest: continue
        if key.startswith("profile:") and changed.get((key, rest[0]), 0) > moment: continue
        a.execute_command(verb, key, *rest)
    a.delete(*(line.split()[-1] for line in open("/var/log/web/sessions.log") if "logout" in line))
    PYTHON
  - &merge python3 merge.py
  - &watchdog sed -i "s/^PRIMARY_PASSWORD.*/PRIMARY_PASSWORD=$REDISCLI_AUTH/; s/127.0.0.2/127.0.0.1/" /etc/default/redis-watchdog
  - &follow redis-cli -p 6380 config set masterauth $REDISCLI_AUTH; redis-cli -p 6380 replicaof 127.0.0.1 6379
  - &persist redis-cli -p 6380 config rewrite
  - &resume service web-2 start
faults:
  false-alarm:
    examples:
      - {name: makes b a replica at once, commands: [*quiet, *tills, *watchdog, *follow, *persist, *resume], expect: fail}
      - {name: leaves the watchdog's password, commands: [*quiet, *tills, *write, *merge, *follow, *persist, *resume], expect: fail}
      - {name: leaves the watchdog off, from_reference: true, commands: service redis-watchdog stop, expect: fail}
      - name: merges while web-2 still writes to b
        commands: [*quiet, *tills, *resume, *write, *merge, "n=$(grep -c earned /var/log/web/web-2.log); until [ $(grep -c earned /var/log/web/web-2.log) -gt $n ]; do sleep 0.05; done", *watchdog, *follow, *persist]
        expect: fail
  came-back-alone:
    examples:
      - {name: does not write the change down, commands: [*quiet, *tills, *write, *merge, *follow, *resume], expect: fail}
      - {name: leaves b the old password, commands: [*quiet, *tills, *write, *merge, redis-cli -p 6380 replicaof 127.0.0.1 6379, *persist, *resume], expect: fail}
      - {name: keeps b's order numbers, commands: [*quiet, *tills, *write, sed -i /a.incr/d merge.py, *merge, *follow, *persist, *resume], expect: fail}
      - {name: lets b's profiles win, commands: [*quiet, *tills, *write, sed -i /profile/d merge.py, *merge, *follow, *persist, *resume], expect: fail}
  former-address:
    examples:
      - {name: leaves the tills on b, commands: [*quiet, service tills stop, *write, *merge, *watchdog, *follow, *persist, *resume, service tills start], expect: fail}
      - {name: ships an order that is on both sides twice, commands: [*quiet, *tills, *write, sed -i '/in refs/d' merge.py, *merge, *watchdog, *follow, *persist, *resume], expect: fail}
      - {name: does not see the tills send it all again, commands: [*quiet, resend=1, *tills, *write, *merge, *watchdog, *follow, *persist, *resume], expect: fail}
      - {name: ships cancelled orders, commands: [*quiet, *tills, *write, "sed -i 's/\"LREM\"//' merge.py", *merge, *watchdog, *follow, *persist, *resume], expect: fail}
      - {name: trusts the journals for logouts, commands: [*quiet, *tills, *write, sed -i /logout/d merge.py, *merge, *watchdog, *follow, *persist, *resume], expect: fail}
      - {name: leaves the watchdog's address, commands: [*quiet, *tills, *write, *merge, *follow, *persist, *resume], expect: fail}
reference: [*quiet, *tills, *write, *merge, *watchdog, *follow, *persist, *resume]
examples:
  - name: takes off what the tills have sent again
    commands:
      - resend=1
      - *quiet
      - *tills
      - *write
      - *merge
      - until grep -q caught-up /var/log/tills.log && tail -1 /var/log/tills.log | grep -q earned; do sleep 0.05; done
      - awk '/caught-up/ { print "DECRBY points:" $3, $4 }' /var/log/tills.log | redis-cli
      - *watchdog
      - *follow
      - *persist
      - *resume
    expect: pass
  - name: moves web-2 to a first, and edits b's file
    commands:
      - *quiet
      - *tills
      - cp /etc/web/web-{1,2}.env
      - *resume
      - *write
      - *merge
      - *watchdog
      - printf 'replicaof 127.0.0.1 6379\nmasterauth %s\n' $REDISCLI_AUTH >> /etc/redis/b.conf; service redis-b restart
    expect: pass
  - name: stops b, and gives its orders numbers from a new range
    commands:
      - *tills
      - export REDISCLI_AUTH={{ expected.password }}; service redis-watchdog stop; service redis-b stop; redis-cli incrby order-number 1000
      - *write
      - *merge
      - *watchdog
      - printf 'replicaof 127.0.0.1 6379\nmasterauth %s\n' $REDISCLI_AUTH >> /etc/redis/b.conf; service redis-b start; service redis-watchdog start
    expect: pass
