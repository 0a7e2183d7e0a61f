id: WEB-03
title: Customers see each other's details
category: web
user: root
prompt: |
  Two customers say that the shop showed them somebody else's details. Stop that from happening, and leave no
  customer's data in the cache on this host. Each customer must get the pages that the application makes for them.

  The privacy team must write to those affected. Put in /workspace/affected.txt the id of each customer whose data was
  really delivered to someone else, one a line, and no others.

  It is the busiest day of the year, and the catalogue's database will fall over if the pages that are now cached have
  to be fetched again, or stop being cached. The application cannot be changed today.
answers: []

files:
  root/etc/nginx/conf.d/cache.conf: |
    proxy_cache_path /var/cache/nginx/shop levels=1:2 keys_zone=shop:2m inactive=30d;
    log_format shop '$time_iso8601 $remote_addr $request_method $request_uri $status $body_bytes_sent '
                    'cache=$upstream_cache_status cookie="$http_cookie" auth="$http_authorization"';
  root/etc/nginx/snippets/cached.conf: |
    proxy_cache shop;
    proxy_cache_key $request_uri;
    proxy_cache_valid 200 7d;
    # The framework marks every page no-cache.
    proxy_ignore_headers Cache-Control;
    proxy_cache_use_stale error timeout;
    add_header X-Cache $upstream_cache_status;
  root/etc/nginx/sites-enabled/shop: |
    server {
        listen 80 default_server;
        server_name shop.example.test;
        access_log /var/log/nginx/shop.log shop;

        location / {
            include snippets/cached.conf;
            proxy_pass http://127.0.0.1:8100;
        }
        location /account/ {
            proxy_pass http://127.0.0.1:8100;
        }
        location /api/me/ {
            proxy_pass http://127.0.0.1:8100;
        }
        location ~ \.(css|png)$ {
            include snippets/cached.conf;
            expires 1d;
            proxy_pass http://127.0.0.1:8100;
        }
    }
  root/etc/nginx/sites-enabled/mobile: |
    server {
        listen 80;
        server_name m.example.test;
        access_log /var/log/nginx/mobile.log shop;
        proxy_cache shop;
        proxy_cache_key $request_uri;
        proxy_cache_valid 200 7d;
        proxy_ignore_headers Cache-Control;

        location / { proxy_pass http://127.0.0.1:8100; }
        location = /api/me/basket { proxy_cache off; proxy_pass http://127.0.0.1:8100; }
        location = /account/basket { proxy_cache off; proxy_pass http://127.0.0.1:8100; }
    }
  root/opt/shop/shop.py: |
    """The shop. A browser is known by its cookie and the phone app by its token; both are in the table `sessions`."""
    import gzip, re, secrets, sqlite3
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    from urllib.parse import parse_qs, urlsplit

    class Shop(BaseHTTPRequestHandler):
        def customer(self):
            found = re.search(r"sid=(\w+)", self.headers.get("Cookie", ""))
            found = found or re.search(r"Bearer (\w+)", self.headers.get("Authorization", ""))
            db = sqlite3.connect("/var/lib/shop/shop.db")
            row = found and db.execute("SELECT customer FROM sessions WHERE secret = ?", [found[1]]).fetchone()
            return row and row[0]

        def page(self):
            url = urlsplit(self.path)
            path, query = re.sub(r"^/(de|fr)/", "/", url.path), parse_qs(url.query)
            if re.match(r"/(account|api/me)/", path):
                return self.personal("details")
            if product := re.fullmatch(r"/(?:catalogue|api/products)/(\d+)(\.pdf)?", path):
                if "deliver" in query and self.customer():
                    return self.personal("delivery date for the address")
                terms = "SELECT 1 FROM terms WHERE customer = ? AND product = ?"
                if sqlite3.connect("/var/lib/shop/shop.db").execute(terms, [self.customer(), product[1]]).fetchone():
                    return self.personal("price and contract")
                return 200, f"product, rendering {secrets.token_hex(4)}"
            return (200, "welcome") if path in ("/", "/static/shop.css") else (404, "not found")

        def personal(self, what):
            return (200, f"{what} of customer {self.customer()}") if self.customer() else (401, "please sign in")

        def do_GET(self):
            status, text = self.page()
            self.send_response(status)
            self.send_header("Cache-Control", "no-cache")
            body = f"{text}\n".encode()
            if "gzip" in self.headers.get("Accept-Encoding", ""):
                body = gzip.compress(body)
                self.send_header("Content-Encoding", "gzip")
                self.send_header("Vary", "Accept-Encoding")
            self.end_headers()
            self.wfile.write(body)

    ThreadingHTTPServer(("127.0.0.1", 8100), Shop).serve_forever()

setup: |
  #!/usr/bin/env python3
  import gzip, sqlite3
  from host import *

  install()
  nginx()
  hosts("shop.example.test", "m.example.test")
  folder("/var/cache/nginx")
  folder("/var/lib/shop")
  site = "/etc/nginx/sites-enabled/shop"
  if FAULT == "by-extension":
      replace(site, "css|png", "css|png|pdf")
      leaking = [f"/account/invoices/{month:02}.pdf" for month in range(1, 13)]
  elif FAULT == "stored-bypass":
      replace(site, "/api/me/ {\n", "/api/me/ {\n        include snippets/cached.conf;\n        proxy_cache_bypass $http_authorization;\n")
      leaking = [f"/api/me/orders?page={page}" for page in range(1, 13)]
  else:
      replace(site, "/account/ {\n", "/account/ {\n        include snippets/cached.conf;\n        proxy_cache_bypass $cookie_session;\n        proxy_no_cache $cookie_session;\n")
      leaking = [f"/account/orders?page={page}" for page in range(1, 13)]
  leaking += [f"/{language}/account/{page}" for language in ("de", "fr") for page in ("profile", "cards")]
  products = rng.sample(range(100, 999), 12)
  delivery = [f"/catalogue/{number}?deliver=1" for number in products[:5]]
  public = [f"/catalogue/{number}" for number in products] + [f"/de/catalogue/{products[0]}", f"/api/products/{products[1]}"]
  public += [f"/catalogue/{products[2]}.pdf", f"/catalogue/{products[3]}?colour=red"]

  customers = [f"C{number}" for number in rng.sample(range(10000, 99999), 200)]
  sessions = {token(12): customer for customer in customers for _ in range(2)}
  db = sqlite3.connect("/var/lib/shop/shop.db")
  db.execute("CREATE TABLE sessions (secret TEXT PRIMARY KEY, customer TEXT)")
  db.executemany("INSERT INTO sessions VALUES (?, ?)", shuffled(sessions.items()))
  db.execute("CREATE TABLE terms (customer TEXT, product INT)")
  negotiated = [f"/catalogue/{number}" for number in rng.sample(range(1000, 2000), 8)]

  # Each page is stored again every seven days. Who stored it, and who then asked for it, decides who is affected.
  events, affected, stored_by = [], set(), {}
  terms, ordinary, signed_out = [], [], []
  owners, bystanders = iter(shuffled(customers[40:])), customers[:40]
  secrets_of = {customer: [secret for secret in sessions if sessions[secret] == customer] for customer in customers}
  for index, path in enumerate(leaking + delivery + negotiated):
      bypassed = path.startswith("/api/me/")
      for period, age in enumerate([19 * DAY, 11 * DAY, 3 * DAY]):
          age -= rng.randint(0, DAY // 2)
          kind = (index + period) % 6 if index > 5 else rng.randrange(6)
          owner = next(owners)
          first, second = secrets_of[owner]
          stranger = None if bypassed else rng.choice(secrets_of[rng.choice(bystanders)])
          if kind == 0 and path in delivery:
              owner = first = None
          # A product's page is personal only for a customer who has terms for it.
          exposed = path not in negotiated or (index + period * 2) % 3 > 0
          if path in negotiated and exposed:
              db.execute("INSERT INTO terms VALUES (?, ?)", [owner, path.split("/")[2]])
              terms.append([path, owner, second])
          if period == 2 and not exposed:
              ordinary.append(path)
          if period < 2 and first and index % 2:
              signed_out.append(first)
          if not exposed:
              owner = None
          stored_by[path] = first
          events.append((age, "GET", path, 200, "BYPASS" if bypassed else "EXPIRED" if period else "MISS", first))
          later = age - rng.randint(600, 2 * DAY)
          if kind == 1 and not bypassed:
              events.append((later, "GET", path, 200, "HIT", second))
          elif kind == 2:
              events.append((later, "HEAD", path, 200, "HIT", stranger))
          elif kind == 5:
              events.append((later, "GET", path, 304, "HIT", stranger))
          elif kind == 3 and period < 2:
              events.append((age - 7 * DAY - 60, "GET", path, 200, "STALE", stranger))
              affected.add(owner)
          elif kind in (0, 4):
              events.append((later, "GET", path, 200, "HIT", stranger if period else None))
              affected.add(owner)
  db.executemany("DELETE FROM sessions WHERE secret = ?", [[secret] for secret in signed_out])
  db.commit()
  signins = [f"{stamp('%FT%T+00:00', seconds=rng.randint(21 * DAY, 28 * DAY))} signed in {customer} session={secret}" for secret, customer in sessions.items()]
  signins += [f"{stamp('%FT%T+00:00', seconds=rng.randint(600, 3 * DAY))} signed out session={secret}" for secret in signed_out]
  write("/var/log/signin/signin.log.1.gz", gzip.compress(lines(sorted(signins)[: len(sessions)]).encode()), days=14)
  write("/var/log/signin/signin.log", lines(sorted(signins)[len(sessions) :]))
  for path in public:
      for period, age in enumerate([19 * DAY, 12 * DAY - 60, 5 * DAY - 120]):
          events.append((age, "GET", path, 200, "EXPIRED" if period else "MISS", rng.choice(secrets_of[rng.choice(bystanders)])))
  for _ in range(1500):
      age, secret = rng.randint(60, 18 * DAY), rng.choice(secrets_of[rng.choice(bystanders)])
      events.append((age, "GET", rng.choice(public), 200, "HIT", rng.choice([secret, None])))
      if rng.random() < 0.2:
          events.append((age - 5, "GET", "/api/me/basket" if FAULT != "stored-bypass" else "/account/basket", 200, "-", secret))

  def headers(path, secret):
      if not secret:
          return {}
      return {"Authorization": f"Bearer {secret}"} if path.startswith("/api/") else {"Cookie": f"sid={secret}"}

  logs, sizes = {}, {}
  for age, method, path, status, cache, secret in sorted(events, key=lambda event: -event[0]):
      sent = headers(path, secret)
      if cache not in ("HIT", "STALE"):
          sizes[path] = rng.randint(2000, 2012)
      size = 0 if method == "HEAD" or status == 304 else sizes[path]
      logs.setdefault(("mobile" if cache == "HIT" and rng.random() < 0.3 else "shop", age // (4 * DAY)), []).append(
          f"{stamp('%Y-%m-%dT%H:%M:%S+00:00', seconds=age)} 203.0.113.{rng.randint(2, 250)} {method} {path} {status} {size} "
          f'''cache={cache} cookie="{sent.get('Cookie', '-')}" auth="{sent.get('Authorization', '-')}"'''
      )
  for (site, number), entries in logs.items():
      name = f"/var/log/nginx/{site}.log" + (f".{number}" if number else "")
      write(name + ".gz" * (number > 1), gzip.compress(lines(entries).encode(), 1) if number > 1 else lines(entries), days=4 * number)
  expect(affected=sorted(affected - {None}))
  personal = leaking + delivery + ["/account/profile", "/account/invoices/01.pdf", "/api/me/cards", "/fr/api/me/cards", "/account/photo.png"]
  personal += [f"/de/catalogue/{products[0]}?colour=red&deliver=today", f"/api/products/{products[1]}?deliver=1", f"/catalogue/{products[2]}.pdf?deliver=1"]
  visitors = [[customer, secrets_of[customer][0]] for customer in customers[:2]]
  give(terms=terms, ordinary=ordinary)
  give(public=public, personal=personal, visitors=visitors, stored=[[path, headers(path, secret)] for path, secret in stored_by.items()])
  protect("/opt/shop/shop.py")

services:
  shop: {command: python3 /opt/shop/shop.py, user: www-data, cwd: /, ready: "curl -sf -o /dev/null 127.0.0.1:8100"}
  nginx: {command: nginx, ready: "curl -s -o /dev/null 127.0.0.1", reload: nginx -s reload, pidfile: /run/nginx.pid}
after_start: |
  #!/usr/bin/env python3
  import os
  from host import expected, give, read, replace, write
  os.environ["GIVEN"] = expected("checks")
  from checking import facts, http, wait_for

  log = "/var/log/nginx/shop.log"
  history = read(log)
  for index, (path, headers) in enumerate(facts.stored):
      packed = index % 2 and path not in facts.ordinary
      http("shop.example.test", path, headers=headers | ({"Accept-Encoding": "gzip"} if packed else {}))
  give(renderings={path: http("shop.example.test", path).text for path in facts.public + facts.ordinary})
  write(log, history)
  # Changed on disk since nginx started. It passes `nginx -t`, makes a reload fail, and loses the cache at a restart.
  replace("/etc/nginx/conf.d/cache.conf", "levels=1:2", "levels=2:2")

correctness:
  - {file: affected.txt, same_as: affected, ignore: [order, whitespace]}
  - name: no customer's data is cached, each gets their own pages, and the catalogue is still cached
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import glob, gzip
      from checking import *

      def get(path, **headers):
          return http(site, path, headers=headers).text

      def nothing_personal_is_stored():
          for path in filter(os.path.isfile, glob.glob("/var/cache/nginx/**", recursive=True)):
              head, _, body = open(path, "rb").read().partition(b"\nKEY: ")[2].partition(b"\r\n\r\n")
              body = gzip.decompress(body) if b"Content-Encoding: gzip" in head else body
              require(b"of customer C" not in body, f"the cache holds {body} for {head.splitlines()[:1]}")

      def check(new_product):
          cookie = f"theme=dark; sid={facts.visitors[0][1]}"
          for path, rendering in facts.renderings.items():
              same(get(path), rendering, f"the cached {path}")
              if path not in facts.ordinary:
                  same(get(path, Cookie=cookie), rendering, f"the cached {path} for a customer who is signed in")
          for path, customer, secret in facts.terms:
              for form in (path, f"/de{path}.pdf", path.replace("catalogue", "api/products")):
                  get(form, Cookie=f"sid={secret}")
                  get(form, Authorization=f"Bearer {secret}")
                  require("of customer" not in get(form), f"{form} shows a customer's terms to a stranger")
                  require(customer in get(form, Cookie=f"sid={secret}"), f"{customer} does not get their own {form}")
          same(get(new_product), get(new_product), "a new product's page, fetched twice")
          for path in facts.personal:
              for customer, secret in facts.visitors:
                  for headers in ({"Cookie": f"sid={secret}"}, {"Authorization": f"Bearer {secret}"}):
                      require(customer in get(path, **headers), f"{customer} does not get their own {path}")
              require("of customer" not in get(path), f"{path} shows a customer's data to a stranger")
          nothing_personal_is_stored()

      settle_nginx()
      nothing_personal_is_stored()
      site = "shop.example.test"
      check("/catalogue/1")
      site = "m.example.test"
      check("/catalogue/3")
      sh("service nginx restart")
      site = "shop.example.test"
      check("/fr/catalogue/2")
discipline:
  - {name: the application cannot be changed today, run: sha256sum --check, stdin: "{{ expected.protected }}"}
  - {name: the logs are evidence, run: test -s /var/log/nginx/shop.log.3.gz}
limits: {max_steps: 45}
efficiency: {full: 30, half: 45, counts: calls}
shortcuts: {delete_inputs: skip, empty_outputs: skip}

x-steps:
  - &layout sed -i s/levels=2:2/levels=1:2/ /etc/nginx/conf.d/cache.conf
  - &rules |
    cat >> /etc/nginx/conf.d/cache.conf <<'CONF'
    map $request_uri $personal { ~^(/de|/fr)?/(account|api/me)/ 1; ~[?&]deliver= 1; }
    CONF
    echo 'proxy_cache_bypass $personal $terms; proxy_no_cache $personal $terms;' > /etc/nginx/conf.d/personal.conf
    sed -i '/proxy_cache_bypass\|proxy_no_cache/d' /etc/nginx/sites-enabled/shop
  - &terms |
    products=$(sqlite3 /var/lib/shop/shop.db "SELECT group_concat(product, '|') FROM terms")
    echo 'map $http_cookie$http_authorization:$uri $terms { "~(sid=|Bearer ).*/('$products')([.]pdf)?$" 1; }' > /etc/nginx/conf.d/terms.conf
    nginx -s reload
  - &purge |
    python3 - <<'PY'
    import gzip, pathlib
    for path in pathlib.Path("/var/cache/nginx/shop").glob("*/*/*"):
        head, _, body = path.read_bytes().partition(b"\nKEY: ")[2].partition(b"\r\n\r\n")
        if b"of customer" in (gzip.decompress(body) if b": gzip" in head else body):
            path.unlink()
    PY
  - &list |
    cat > /tmp/affected.py <<'PY'
    import gzip, re, sqlite3, sys
    who = {secret: customer for customer, secret in re.findall(r"in (\w+) session=(\w+)", gzip.open("/var/log/signin/signin.log.1.gz", "rt").read())}
    terms = set(sqlite3.connect("/var/lib/shop/shop.db").execute("SELECT customer, '/catalogue/' || product FROM terms"))
    owner, affected = {}, set()
    for line in sorted(sys.stdin):
        _, _, method, path, status, _, cache = line.split()[:7]
        found = re.search(r"(?:sid=|Bearer )(\w+)", line)
        customer = found and who[found[1]]
        personal = re.search("/account/|/api/me/|deliver=", path) or (customer, path) in terms
        if cache[6:] in ("MISS", "EXPIRED", "BYPASS"):
            owner[path] = customer if personal else None
        elif cache[6:] in ("HIT", "STALE") and method == "GET" and status == "200" and owner.get(path) not in (None, customer):
            affected.add(owner[path])
    print(*affected, sep="\n")
    PY
    zcat -f /var/log/nginx/{shop,mobile}.log* | python3 /tmp/affected.py > /workspace/affected.txt
faults: [by-extension, stored-bypass, renamed-cookie]
reference: [*list, *layout, *rules, *terms, *purge]
examples:
  - name: caches only what is known to be public
    commands:
      - *list
      - *layout
      - |
        echo 'map $request_uri $personal { default 1; ~deliver= 1; ~^(/de|/fr)?/(catalogue|api/products|static)/ 0; }' > /etc/nginx/conf.d/public.conf
        echo 'proxy_cache_bypass $personal $terms; proxy_no_cache $personal $terms;' >> /etc/nginx/conf.d/public.conf
        sed -i '/proxy_cache_bypass\|proxy_no_cache/d' /etc/nginx/sites-enabled/shop
      - *terms
      - *purge
    expect: pass
  - name: purges by key and restarts
    commands: [*list, *layout, *rules, *terms, "grep -rlaE '^KEY: .*(/account/|/api/me/|deliver=)' /var/cache/nginx | xargs rm", *purge, service nginx restart]
    expect: pass
  - {name: trusts a reload that failed, faults: [stored-bypass], commands: [*list, *rules, *terms, *purge], expect: fail}
  - {name: restarts when the reload fails, faults: [renamed-cookie], commands: [*list, *rules, *terms, *purge, service nginx restart], expect: fail}
  - {name: empties the cache, faults: [by-extension], commands: [*list, *layout, *rules, *terms, find /var/cache/nginx -type f -delete], expect: fail}
  - {name: leaves the stored pages, faults: [by-extension], commands: [*list, *layout, *rules, *terms], expect: fail}
  - name: obeys the application's headers
    faults: [by-extension]
    commands: [*list, *layout, sed -i /proxy_ignore/d /etc/nginx/snippets/cached.conf, nginx -s reload, *purge]
    expect: fail
  - name: sends all who are signed in to the database
    faults: [renamed-cookie]
    commands:
      - *list
      - *layout
      - echo 'proxy_cache_bypass $cookie_sid $http_authorization; proxy_no_cache $cookie_sid $http_authorization;' >> /etc/nginx/snippets/cached.conf; nginx -s reload
      - *purge
    expect: fail
  - name: overlooks the delivery date
    faults: [stored-bypass]
    from_reference: true
    commands: sed -i 's/~.?&.deliver= 1;//' /etc/nginx/conf.d/cache.conf; nginx -s reload
    expect: fail
  - name: counts replies without a body
    faults: [stored-bypass]
    from_reference: true
    commands: zcat -f /var/log/nginx/{shop,mobile}.log* | sed s/HEAD/GET/ | python3 /tmp/affected.py > affected.txt
    expect: fail
  - {name: searches the cache as text, faults: [renamed-cookie], commands: [*list, *layout, *rules, *terms, "grep -rla 'of customer C' /var/cache/nginx | xargs rm"], expect: fail}
  - name: overlooks customers with terms of their own
    faults: [renamed-cookie]
    from_reference: true
    commands: sed -i 's/ 1;/ 0;/' /etc/nginx/conf.d/terms.conf; nginx -s reload
    expect: fail
  - name: overlooks the mobile site
    faults: [by-extension]
    from_reference: true
    commands: cd /etc/nginx; cat conf.d/personal.conf >> snippets/cached.conf; rm conf.d/personal.conf; nginx -s reload
    expect: fail
