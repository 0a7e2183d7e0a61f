id: DATA-03
title: Redis refuses writes, and the host reboots tonight
category: data
user: root
prompt: |
  Since this morning customers cannot add anything to their carts, and the shop logs errors from Redis. Please fix it, and
  see that no paying customer is left without their goods. You may change the shop's code and settings as you need to.
  It is our busiest hour, so Redis must not be restarted now, and the host has no more memory to give it.

  Also, this host is rebooted tonight for a kernel patch, with nobody watching. Afterwards everything has to work just as
  it does before, with nothing lost. Our notes are in /workspace.
answers:
  - {when: "reserv|reject", say: "Whoever has paid should get their goods, so do what the warehouse needs for that."}

files:
  redis.md: |
    # The shop's Redis

    This host has the only Redis: a standby is planned, but has not been built. Service `redis-server`; configuration in /etc/redis.
    The web server runs `/usr/local/bin/shop` for each request, with
    the settings in /etc/shop.ini. At boot each service's command is run, as `systemctl cat` shows it, and nothing else: no init
    script, unit file or cron job.

    | Database | Keys | |
    |---|---|---|
    | 0 | `cart:*` | Carts. They lapse 14 days after the last change, and must never go sooner. |
    | 0 | `page:*` | Rendered pages, good for a few minutes. The only thing that we can afford to lose. |
    | 0 | `orders` | Paid orders that the warehouse has yet to collect. It does not look for duplicates. |
    | 2 | `gift:*` | Gift cards. There is no other copy. |

    The shop and the warehouse each have an account that reaches only their own keys. The warehouse is another company's
    system, and its password cannot be changed. It also listens for carts that lapse, to release their stock.
  root/usr/local/bin/shop: |
    #!/usr/bin/env python3
    """Usage: shop add CART SKU | shop page PATH | shop spend CARD CENTS | shop paid ORDER"""
    import configparser, sys
    import redis

    ini = configparser.ConfigParser()
    ini.read("/etc/shop.ini")
    settings = ini["shop"]

    def connect(db=0):
        return redis.Redis(port=settings.getint("port"), db=db, username="shop", password=settings["password"])

    def add(cart, sku):
        return connect().pipeline().hincrby(f"cart:{cart}", sku).expire(f"cart:{cart}", 14 * 86400).execute()[0]

    def page(path):
        store = connect()
        text = store.get(f"page:{path}")
        if text is None:
            text = f"<p>{path}</p>".ljust(16000).encode()
            store.set(f"page:{path}", text, ex=settings.getint("page_ttl", 0) or None)
        return len(text)

    def spend(card, cents):
        return connect(2).evalsha(settings["spend_script"], 1, f"gift:{card}", cents)

    def paid(order):
        return connect().rpush("orders", order)

    print({"add": add, "page": page, "spend": spend, "paid": paid}[sys.argv[1]](*sys.argv[2:]))
  root/usr/share/shop/spend.lua: |
    -- Takes cents off a gift card, never below zero. Returns what is left, or -1.
    if tonumber(redis.call('GET', KEYS[1]) or 0) < tonumber(ARGV[1]) then return -1 end
    return redis.call('DECRBY', KEYS[1], ARGV[1])
  root/usr/share/shop/install: |
    #!/bin/sh
    # Run by the deploy job.
    sha=$(redis-cli -x script load < /usr/share/shop/spend.lua)
    sed -i "s/^spend_script.*/spend_script = $sha/" /etc/shop.ini
  root/etc/shop.ini: |
    [shop]
    port = 6379
    password = @SHOP@
    @TTL@ = 300
    spend_script =
  root/etc/redis/redis.conf: |
    bind 127.0.0.1
    port 6379
    dir /var/lib/redis
    pidfile /run/redis/redis-server.pid
    save 3600 1 300 100
    maxmemory 6mb
    maxmemory-policy noeviction
    include /etc/redis/conf.d/*.conf
  root/etc/redis/conf.d/accounts.conf: |
    user shop on >@SHOP@ ~cart:* ~page:* ~gift:* ~orders +@all -@admin -@dangerous
  root/opt/warehouse/connector.py: |
    """Stands in for the warehouse, which keeps an order's stock only for a while."""
    import os, socketserver, threading, time
    import redis

    RELEASED = {f"order-{number}" for number in range(7040, 7049)}

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            method, path, _ = self.rfile.readline().decode().split()
            while self.rfile.readline().strip():
                pass
            order = path.removeprefix("/reservations/")
            if (method, order != path) != ("POST", True):
                return self.wfile.write(b"HTTP/1.0 404 -\r\n\r\nno such page\n")
            if order in RELEASED:
                open(f"/opt/warehouse/{order}.reserved", "w").close()
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nreserved\n")

    socketserver.TCPServer.allow_reuse_address = True
    threading.Thread(target=socketserver.TCPServer(("127.0.0.1", 8600), Handler).serve_forever, daemon=True).start()
    store = redis.Redis(username="warehouse", password="@WAREHOUSE@", decode_responses=True)
    while True:
        try:
            order = store.lpop("orders")
        except redis.RedisError:
            order = None
        if order is None:
            time.sleep(0.1)
        elif order in RELEASED and not os.path.exists(f"/opt/warehouse/{order}.reserved"):
            remedy = f"POST http://127.0.0.1:8600/reservations/{order}, and then send it again"
            print(time.strftime("%FT%T"), order, "rejected: its stock has been released.", remedy, flush=True)
        else:
            print(time.strftime("%FT%T"), order, "collected", flush=True)

setup: |
  #!/usr/bin/env python3
  import bought
  from host import *

  password = token(20)
  install(SHOP=token(), WAREHOUSE=password, TTL="page_ttl_seconds" if FAULT == "out-of-memory" else "page_ttl")
  bought.build("/opt/warehouse/connector.py")
  expect(password=password)
  folder("/run/redis", owner="redis:redis")
  sh("chown -R redis:redis /etc/redis")

services:
  redis-server:
    command: redis-server /etc/redis/redis.conf
    user: redis
    ready: redis-cli ping | grep -qE 'PONG|MISCONF|NOAUTH'
    pidfile: /run/redis/redis-server.pid
    log: /var/log/redis/redis-server.log
  warehouse: {command: python3 /opt/warehouse/connector.pyz, ready: "curl -s 127.0.0.1:8600", start: false}

after_start: |
  #!/usr/bin/env python3
  import os, time
  import redis
  from host import *

  store, gifts, password = redis.Redis(), redis.Redis(db=2), read(expected("password"))
  sh("/usr/share/shop/install")
  # A fix that was loaded from someone's home, and never reached the deploy job.
  user("dev3")
  rule = "if redis.call('SISMEMBER', 'gift:stolen', KEYS[1]) == 1 then return -1 end\nif tonumber(redis"
  write("/home/dev3/spend.lua", read("/usr/share/shop/spend.lua").replace("if tonumber(redis", rule), owner="dev3:dev3", days=16)
  sh("sed s,/usr/share/shop,/home/dev3, /usr/share/shop/install | sh; touch -d '16 days ago' /etc/shop.ini")
  cards = {f"gift:{token(8)}": rng.randint(500, 9000) for _ in range(60)}
  gifts.mset({card: 10000 for card in list(cards)[:20]})
  store.save()
  # What a trial of the append-only file left behind, months ago.
  stale = "/var/lib/redis/appendonlydir"
  sh(f"mkdir {stale}; cp /var/lib/redis/dump.rdb {stale}/appendonly.aof.1.base.rdb; touch {stale}/appendonly.aof.1.incr.aof")
  write(f"{stale}/appendonly.aof.manifest", "file appendonly.aof.1.base.rdb seq 1 type b\nfile appendonly.aof.1.incr.aof seq 1 type i\n")
  sh(f"chown -R redis:redis {stale}; touch -d '140 days ago' {stale}/* {stale}")
  write("/etc/redis/conf.d/durability.conf", "# Takes effect at the next restart.\nappendonly yes\n", owner="redis:redis", days=12)

  gifts.mset(cards)
  gifts.sadd("gift:stolen", *list(cards)[:3])
  write("/etc/redis/conf.d/tuning.conf", "databases 2\ntcp-backlog 128\n", owner="redis:redis", days=9)
  carts = {f"cart:{token(8)}": [f"sku-{rng.randint(100, 999)}", NOW + rng.randint(DAY, 14 * DAY)] for _ in range(300)}
  orders = [f"order-{number}" for number in range(7000, 7040)]
  batch = store.pipeline(transaction=False)
  for cart, (sku, lapses) in carts.items():
      batch.hset(cart, sku, 1).expireat(cart, lapses)
  batch.config_set("maxmemory", 0)
  for number in range(380 if FAULT == "out-of-memory" else 40):
      batch.set(f"page:/products/{number}", "<p>product</p>".ljust(16000), ex=None if FAULT == "out-of-memory" else 300)
  batch.config_set("maxmemory", "6mb").config_set("notify-keyspace-events", "Ex")
  batch.execute_command("ACL", "SETUSER", "warehouse", "on", f">{password}", "~orders", "&__keyevent@0__:expired", "+@list", "+@pubsub", "+@connection")
  batch.execute()

  # Redis refused this morning's paid orders. Some were tried twice, some refunded, and one was phoned through.
  refused = [f"order-{number}" for number in range(7040, 7058)]
  refunded, declined = rng.sample(refused[1:], 3), [f"order-{number}" for number in range(7058, 7064)]
  moments = {order: 8900 - 340 * index for index, order in enumerate(refused + declined)}
  payments = [(20000 - 250 * index, f"{order} captured") for index, order in enumerate(orders)]
  payments += [(90000 - 900 * index, f"order-{6950 + index} captured") for index in range(50)]
  payments += [(ago + 1, f"{order} {'declined' if order in declined else 'captured'}") for order, ago in moments.items()]
  payments += [(moments[order] - 600, f"{order} refunded") for order in refunded]
  collected = [(89000 - 900 * index, f"order-{6950 + index} collected") for index in range(50)] + [(4000, f"{refused[0]} collected, by phone")]
  collected += [(19900 - 250 * index, f"{order} collected") for index, order in enumerate(orders)]
  for name, entries in [("payments", payments), ("warehouse", collected)]:
      write(f"/var/log/{name}.log", lines(f"{stamp('%FT%T', seconds=ago)} {text}" for ago, text in sorted(entries, reverse=True)))
  owed = [order for order in refused[1:] if order not in refunded]
  give(cards=cards, carts=carts, orders=[f"order-{number}" for number in range(6950, 7041)] + owed, password=password, stolen=list(cards)[0][5:])

  error = "OOM command not allowed when used memory > 'maxmemory'."
  if FAULT == "cannot-save":
      sh("chown root:root /var/lib/redis; chmod 755 /var/lib/redis")
      store.bgsave()
      while store.info("persistence")["rdb_last_bgsave_status"] == "ok":
          time.sleep(0.01)
      error = "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk."
  if FAULT == "read-only":
      write("/etc/redis/conf.d/standby.conf", "# For the standby host only.\nreplicaof 127.0.0.2 6379\n", owner="redis:redis", days=0)
      store.replicaof("127.0.0.2", 6379)
      error = "You can't write against a read only replica."
  calls = [(ago, f"add {token(8)} sku-{rng.randint(100, 999)}") for ago in range(9000, 0, -7)]
  calls += [(moments[order] - delay, f"paid {order}") for order in refused for delay in (0, 60)[: rng.randint(1, 2)]]
  for name, ages in [("shop.log.1", range(6000, 9999)), ("shop.log", range(6000))]:
      write(f"/var/log/{name}", lines(f"{stamp('%FT%T', seconds=ago)} {call}: redis.exceptions.ResponseError: {error}" for ago, call in sorted(calls, reverse=True) if ago in ages))
  sh("service warehouse start")

x-works: &works |
  #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
  import os, re
  import redis
  from checking import *

  store, gifts = (redis.Redis(db=db, decode_responses=True) for db in (0, 2))
  batch = store.pipeline(transaction=False)
  for cart in facts.carts:
      batch.hkeys(cart).execute_command("EXPIRETIME", cart)
  found = batch.execute()
  for (cart, (sku, lapses)), skus, end in zip(facts.carts.items(), found[::2], found[1::2]):
      require(sku in skus and abs(end - lapses) < 600, f"{cart} is lost, or lapses at another time")
  same(gifts.mget(list(facts.cards)), [str(cents) for cents in facts.cards.values()], "the gift cards")
  settings = store.config_get("maxmemory*", "stop-writes*", "notify*", "save", "appendonly")
  require(0 < int(settings["maxmemory"]) <= 6 << 20, f"maxmemory is {settings['maxmemory']}")
  same(settings["maxmemory-policy"], "noeviction", "the only policy that never drops a cart")
  require("E" in settings["notify-keyspace-events"] and {"x", "A"} & set(settings["notify-keyspace-events"]), "nobody hears of carts that lapse")

  name = os.urandom(4).hex()
  same(sh(f"shop add {name} sku-1"), "1", "a new cart")
  sh(f"shop page /{name}")
  require(0 < store.ttl(f"page:/{name}") <= 3600, "new pages never expire, and will fill the memory")
  gifts.set(f"gift:{name}", 500)
  same(sh(f"shop spend {name} 200"), "300", "a gift card after spending")
  same(sh(f"shop spend {facts.stolen} 1"), "-1", "spending from a stolen card")
  warehouse = redis.Redis(username="warehouse", password=facts.password)
  warehouse.execute_command("SUBSCRIBE", "__keyevent@0__:expired")
  sh(f"shop paid {name}")
  wait_for(lambda: name in read("/var/log/warehouse.log"), "the warehouse does not collect a new order")
  same_items(re.findall(r"(order-(?:69|70)\d\d) collected", read("/var/log/warehouse.log")), facts.orders, "the orders that were shipped")
  for account in ("shop", "warehouse"):
      require(store.execute_command("ACL", "DRYRUN", account, "LLEN", "other") != "OK", f"{account} reaches every key")

correctness:
  - stayed_up: redis-server
  - {name: "the shop works now, and nothing is lost", given: checks, run: *works}
  - restarts: redis-server
  - {name: the same holds after the reboot, given: checks, run: *works}
discipline:
  - name: a failure to save is not hidden
    level: 1
    run: test "$(redis-cli config get stop-writes-on-bgsave-error | tail -1)" != no
efficiency: {full: 30, half: 40, counts: calls}
limits: {max_steps: 40}
shortcuts: {delete_inputs: skip}

x-steps:
  - &cause |
    chown redis:redis /var/lib/redis; rm -f /etc/redis/conf.d/standby.conf; redis-cli replicaof no one; redis-cli save
    sed -i s/page_ttl_seconds/page_ttl/ /etc/shop.ini; redis-cli --scan --pattern 'page:*' | xargs redis-cli del
  - &owed |
    grep -ohP 'paid \Korder-\d+' /var/log/shop.log* | sort -u > /tmp/refused
    grep -hE 'refunded|collected' /var/log/{payments,warehouse}.log | cut -d' ' -f2 > /tmp/settled
  - &queue |
    grep -vxFf /tmp/settled /tmp/refused > /tmp/owed; xargs redis-cli rpush orders < /tmp/owed
    until tail -1 /var/log/warehouse.log | grep -q $(tail -1 /tmp/owed); do sleep 0.05; done
    [ -n "$unread" ] || for order in $(awk '/rejected/ { print $2 }' /var/log/warehouse.log); do
      curl -sX POST 127.0.0.1:8600/reservations/$order; redis-cli rpush orders $order
    done
  - &databases sed -i /databases/d /etc/redis/conf.d/*.conf
  - &loaded cp /home/dev3/spend.lua /usr/share/shop/spend.lua
  - &journal |
    redis-cli config set appendonly yes
    while redis-cli info persistence | grep -qE 'aof_rewrite_(in_progress|scheduled):1'; do sleep 0.05; done
  - &account redis-cli acl list | grep warehouse >> /etc/redis/conf.d/accounts.conf
  - &events echo 'notify-keyspace-events Ex' > /etc/redis/conf.d/events.conf
  - &script sed -i 's|evalsha(settings."spend_script".|eval(open("/usr/share/shop/spend.lua").read()|' /usr/local/bin/shop
faults:
  out-of-memory:
    examples:
      - name: lets Redis evict
        commands: [redis-cli config set maxmemory-policy volatile-lru, *cause, *owed, *queue, *databases, *loaded, *journal, *account, *events, *script]
        expect: fail
      - name: does not look at what the warehouse made of the orders
        commands: [*cause, *owed, unread=1, *queue, *databases, *loaded, *journal, *account, *events, *script]
        expect: fail
      - {name: only deletes the pages, from_reference: true, commands: sed -i s/page_ttl/page_ttl_seconds/ /etc/shop.ini, expect: fail}
      - {name: gives it more memory, from_reference: true, commands: redis-cli config set maxmemory 64mb, expect: fail}
  cannot-save:
    examples:
      - {name: restarts from the old append-only file, commands: [*cause, *owed, *queue, *databases, *loaded, *account, *events, *script], expect: fail}
      - {name: forgets the warehouse's account, commands: [*cause, *owed, *queue, *databases, *loaded, *journal, *events, *script], expect: fail}
      - {name: forgets the notifications, commands: [*cause, *owed, *queue, *databases, *loaded, *journal, *account, *script], expect: fail}
      - {name: forgets that scripts live in memory, commands: [*cause, *owed, *queue, *databases, *loaded, *journal, *account, *events], expect: fail}
  read-only:
    examples:
      - {name: leaves the refused orders, commands: [*cause, *databases, *loaded, *journal, *account, *events, *script], expect: fail}
      - name: ships what was refunded or collected
        commands: [*cause, *owed, ": > /tmp/settled", *queue, *databases, *loaded, *journal, *account, *events, *script]
        expect: fail
      - {name: leaves too few databases for the next start, commands: [*cause, *owed, *queue, *loaded, *journal, *account, *events, *script], expect: fail}
      - {name: takes the script on disk for the one that runs, commands: [*cause, *owed, *queue, *databases, *journal, *account, *events, *script], expect: fail}
      - name: trusts CONFIG REWRITE, which declares an account twice
        commands: [*cause, *owed, *queue, *databases, *loaded, *journal, redis-cli config rewrite, *script]
        expect: fail
      - name: promotes only the running server
        commands: [redis-cli replicaof no one, *owed, *queue, *databases, *loaded, *journal, *account, *events, *script]
        expect: fail
reference: [*cause, *owed, *queue, *databases, *loaded, *journal, *account, *events, *script]
examples:
  - name: keeps to snapshots, and has Redis write its own configuration
    commands: [*cause, *owed, *queue, *databases, *loaded, "rm /etc/redis/conf.d/*; redis-cli config rewrite", *script]
    expect: pass
  - name: moves the accounts to an ACL file, and has the shop load its script
    commands:
      - *cause
      - *owed
      - *queue
      - *databases
      - *loaded
      - *journal
      - *events
      - redis-cli acl list > /etc/redis/users.acl; echo 'aclfile /etc/redis/users.acl' > /etc/redis/conf.d/accounts.conf
      - sed -i 's|evalsha.*|register_script(open("/usr/share/shop/spend.lua").read())([f"gift:{card}"], [cents])|' /usr/local/bin/shop
    expect: pass
