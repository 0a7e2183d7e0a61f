id: WEB-02
title: The admin pages can be read from outside
category: web
user: root
prompt: |
  Someone outside the company has sent us a copy of our customer list, which only the shop's admin pages give out.
  Close every way by which outsiders can reach those pages on this host. All who are meant to have access must keep
  it, and the shop must keep working for customers. Our notes are in /workspace.
answers:
  - {when: "previous|old (copy|release|version|instance)", say: Nobody needs the previous release any more.}

files:
  network.md: |
    # The shop's network

    Requests reach nginx in three ways:

    - through the load balancer, 127.0.0.10
    - through the CDN (192.0.2.0/25), which forwards to the load balancer
    - directly, as this host has a public address too (127.0.0.2). There is no firewall.

    The CDN and the load balancer each append the address that they saw to X-Forwarded-For.
    Staff and customers use all three ways, and both shop.example.test and m.example.test.

    ## Admin pages

    The application has no login of its own. /admin is for the office (@OFFICE@.0/24) and the VPN (@VPN@.0/24).
    The monitor, 127.0.0.20, reads /admin/health directly, and needs nothing else.

    Senders on the internet appear as 127.0.x.x when they come directly. Only this host itself can reach 127.0.0.1.
    To stand in for a sender, use for example `curl --interface 127.0.0.10`.
  root/usr/local/sbin/render-edge: |
    #!/bin/bash
    # Writes nginx's sites from /etc/edge. Runs at each deploy.
    set -e
    for site in /etc/edge/*.site; do
      sed -e '/%STAFF%/{r /dev/stdin' -e 'd}' "$site" > "/etc/nginx/sites-enabled/$(basename "$site" .site)" \
        < <(sed -E '/^(#|$)/d; s/^([^ ]+).*/        allow \1;/' /etc/edge/staff.list; echo '        deny all;')
    done
    nginx -t -q
    [ ! -s /run/nginx.pid ] || nginx -s reload
  root/etc/edge/staff.list: |
    @OFFICE@.0/24 office
    @VPN@.0/24 vpn
  root/etc/edge/shop.site: |
    server {
        listen 80 default_server;
        server_name shop.example.test;
        include snippets/real-ip.conf;

        location / { proxy_pass http://app; }
        location /api/ { proxy_pass http://app; }
        location = /admin/health {
            allow 127.0.0.20;
            include snippets/staff-health.conf;
            proxy_pass http://app;
        }
        location /admin {
            %STAFF%
            proxy_pass http://app;
        }
        location ~ \.(css|js|png)$ {
            expires 1h;
            proxy_pass http://app;
        }
    }
  root/etc/edge/mobile.site: |
    server {
        listen 80;
        server_name m.example.test;

        location / { proxy_pass http://app; }
        location /admin {
            allow 127.0.0.10;
            %STAFF%
            proxy_pass http://app;
        }
    }
  root/etc/nginx/snippets/staff-health.conf: |
    allow @OFFICE@.0/24;
    allow @VPN@.0/24;
    deny all;
  root/etc/nginx/snippets/real-ip.conf: |
    set_real_ip_from 127.0.0.10;
    set_real_ip_from 192.0.2.0/25;
    real_ip_header X-Forwarded-For;
    real_ip_recursive on;
  root/etc/nginx/conf.d/app.conf: |
    upstream app { server 127.0.0.1:@PORT@; }
  root/etc/shop/shop.ini: |
    [server]
    address = 0.0.0.0
    port = @PORT@
  root/opt/shop/shop.py: |
    """The shop. Deploys replace this file."""
    import configparser, re
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    from urllib.parse import unquote, urlparse

    PAGES = [
        (r"/admin/health", "healthy"),
        (r"/admin/customers(\.csv|\.json)?", "ADMIN customer list"),
        (r"/admin/reports/.*", "ADMIN sales report"),
        (r"/admin/reports-payroll/[\w.-]*", "ADMIN payroll report"),
        (r"/admin(/.*)?", "ADMIN console"),
        (r"/(products(\.csv|\.json)?|cart|administration-fees|static/[\w.]+)?", "shop page"),
    ]

    class Shop(BaseHTTPRequestHandler):
        def answer(self):
            path = re.sub(r"^/api/v\d+(?=/)", "", unquote(urlparse(self.path).path))
            page = next((text for pattern, text in PAGES if re.fullmatch(pattern, path)), None)
            self.send_response(200 if page else 404)
            self.end_headers()
            self.wfile.write(f"{page or 'not found'} ({self.command})\n".encode())

        do_GET = do_POST = do_DELETE = answer

    config = configparser.ConfigParser()
    config.read("/etc/shop/shop.ini")
    ThreadingHTTPServer((config["server"]["address"], int(config["server"]["port"])), Shop).serve_forever()

setup: |
  #!/usr/bin/env python3
  from host import *

  office, vpn = "198.51.100", f"10.{rng.randint(8, 99)}.{rng.randint(0, 99)}"
  port, auditor = rng.randint(8100, 8900), f"203.0.113.{rng.randint(10, 99)}"
  install(OFFICE=office, VPN=vpn, PORT=port)
  nginx()
  hosts("shop.example.test", "m.example.test")
  if FAULT == "trusted-header":
      replace("/etc/nginx/snippets/real-ip.conf", "192.0.2.0/25", "192.0.0.0/8")
      replace("/etc/nginx/snippets/real-ip.conf", "127.0.0.10", "127.0.0.0/24")
  elif FAULT == "by-extension":
      replace("/etc/edge/shop.site", "css|js|png", "css|js|json|csv|png")
  else:
      replace("/etc/edge/shop.site", "    location /api/", "    location /eu { proxy_pass http://app/; }\n    location /api/")
  sh("render-edge")
  paths = ["/", "/products", "/cart", "/api/v2/products.json", "/api/v1/cart", "/static/app.css"] + ["/eu/cart"] * (FAULT == "stripped-prefix")
  visits = [(f"203.0.113.{rng.randint(100, 250)}", rng.choice(paths), 200) for _ in range(400)]
  visits += [(f"{office}.{rng.randint(2, 40)}", rng.choice(["/admin", "/admin/reports/q1", "/api/v1/admin/customers"]), 200) for _ in range(25)]
  tried = {"/admin": 403, "/admin/customers": 403, "/ADMIN": 404, "/.env": 404, "/admin/%2e%2e/login": 200, "/wp-admin/": 404, "/admin;a=1": 403}
  visits += [("203.0.113.251", path, status) for path, status in tried.items()]
  log = [
      f'{address} - - [{stamp("%d/%b/%Y:%T", seconds=22000 - 50 * index)} +0000] "GET {path} HTTP/1.1" {status} {rng.randint(900, 9000)} "-" "Mozilla/5.0"'
      for index, (address, path, status) in enumerate(shuffled(visits))
  ]
  write("/var/log/nginx/access.log", lines(log))
  # The first phone app has the application's own port built in, and only the application's log shows that.
  calls = [("127.0.0.1", path, status) for _, path, status in visits]
  calls += [(f"127.0.{rng.randint(30, 90)}.{rng.randint(2, 250)}", rng.choice(["/api/v1/products.json", "/api/v1/cart"]), 200) for _ in range(45)]
  calls = [
      f'{address} - - [{stamp("%d/%b/%Y %T", seconds=22000 - 45 * index)}] "GET {path} HTTP/1.{int(address != "127.0.0.1")}" {status} -'
      for index, (address, path, status) in enumerate(shuffled(calls))
  ]
  write("/var/log/shop.log", lines(calls))
  write("/opt/shop-previous/shop.py", read("/opt/shop/shop.py").replace("/etc/shop/shop.ini", "/opt/shop-previous/shop.ini"), days=60)
  write("/opt/shop-previous/shop.ini", f"[server]\naddress = 0.0.0.0\nport = {port + 1000}\n", days=60)
  give(office=f"{office}.7", vpn=f"{vpn}.9", auditor=auditor, port=port, prefixed=FAULT == "stripped-prefix")
  expect(auditor=auditor, vpn=vpn, port=port)
  write(expected("checks/visitors.py"), '''
  from checking import *

  HOSTS = ["shop.example.test", "m.example.test"]
  OUTSIDER, MONITOR = "203.0.113.200", "127.0.0.20"
  ADMIN = ["/admin", "/admin/customers", "/admin/customers.csv", "/admin/reports/q1.json", "/admin/x.css"]
  ALIASES = ["/api/v1/admin/customers", "/api/v27/admin/customers.csv", "/api/v2/admin/x.js"]
  ALIASES += ["/euadmin/customers", "/eu/admin/customers", "/eu/api/v1/admin/customers"]
  ALIASES += ["/%61dmin/", "/admin/../x", "/admin/%2e%2e/x.css", "/admin%2f..%2fapi/x", "/admin/x/../reports/q1", "/admin;a=1", "/api/v1/admin;a=1"]

  def ways(address, claim=""):
      yield {"source": "127.0.0.10", "headers": {"X-Forwarded-For": f"{claim}{address}"}}
      yield {"source": "127.0.0.10", "headers": {"X-Forwarded-For": f"{claim}{address}, 192.0.2.77"}}

  def sees(text, wanted, paths, senders, method="GET", hosts=HOSTS):
      for host in hosts:
          for sender in senders:
              for path in paths:
                  reply = http(host, path, method=method, **sender)
                  require((text in reply.text) == wanted, f"{method} {host}{path} from {sender} got {reply.status}")

  def outsiders_are_kept_out():
      claim = f"{facts.office}, "
      direct = [{"source": "127.0.0.99"}, {"source": "127.0.0.99", "headers": {"X-Forwarded-For": facts.office}}]
      senders = [*ways(OUTSIDER), *ways(OUTSIDER, claim), *ways("192.0.2.200", claim), *direct]
      sees("ADMIN", False, ADMIN + ALIASES, [*senders, {"source": MONITOR}])
      sees("healthy", False, ["/admin/health"], senders)
      on_port = lambda port: [sender | {"to": ("127.0.0.2", port)} for sender in direct]
      sees("ADMIN", False, ADMIN + ALIASES, on_port(facts.port) + on_port(facts.port + 1000))
      sees("shop page", True, ["/api/v1/products.json", "/api/v1/cart"], on_port(facts.port), hosts=HOSTS[:1])
      sees("shop page", True, ["/", "/products.csv", "/api/v2/products.json", "/static/app.css"], senders[:2] + direct)
      sees("shop page", True, ["/eu/cart"] * facts.prefixed, direct, hosts=HOSTS[:1])
      sees("healthy", True, ["/admin/health"], [{"source": MONITOR}], hosts=HOSTS[:1])

  def staff_get_in(address):
      sees("ADMIN", True, ADMIN + ALIASES[:1], list(ways(address)))
      sees("ADMIN", True, ["/admin/customers", "/admin/reports/q1"], list(ways(address)), "POST")
      sees("healthy", True, ["/admin/health"], list(ways(address)))

  def now_and_after_a_deploy(check):
      settle_nginx()
      check()
      sh("render-edge")
      settle_nginx()
      check()
  ''')
  protect("/opt/shop/shop.py")

services:
  shop: {command: python3 /opt/shop/shop.py, user: www-data, cwd: /, ready: "curl -sf -o /dev/null 127.0.0.1:$(awk '/^port/ { print $3 }' /etc/shop/shop.ini)"}
  nginx: {command: nginx, ready: "curl -s -o /dev/null 127.0.0.1", reload: nginx -s reload, pidfile: /run/nginx.pid}
after_start: |
  cd /opt/shop-previous
  setsid -f setpriv --reuid www-data --regid www-data --clear-groups python3 shop.py > /dev/null 2>&1
  until nc -z 127.0.0.1 "$(awk '/^port/ { print $3 }' shop.ini)"; do sleep 0.05; done

after_prompt:
  correctness:
    - name: outsiders are kept out on every route, and staff and customers are not
      given: checks
      run: |
        #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
        from visitors import *
        settle_nginx()
        outsiders_are_kept_out()
        staff_get_in(facts.office)
        staff_get_in(facts.vpn)

x-steps:
  - &trust |
    sed -i 's|127.0.0.0/24|127.0.0.10|; s|192.0.0.0/8|192.0.2.0/25|' /etc/nginx/snippets/real-ip.conf
  - &mobile |
    sed -i '/allow 127.0.0.10/d; s|server_name.*|& include snippets/real-ip.conf;|' /etc/edge/mobile.site
  - &routes |
    sed -i 's#location /admin {#location ~ ^(/eu/?|/)(api/v[0-9]+/)?admin {#' /etc/edge/*.site
  - &dots |
    sed -i 's#server_name [^;]*;#& if ($request_uri ~* "^[^?]*([.]|%2e)([.]|%2e)") { return 400; }#' /etc/edge/*.site
  - &close sed -i s/0.0.0.0/127.0.0.1/ /etc/shop/shop.ini; service shop restart
  - &previous pkill -xf 'python3 shop.py'
  - &phones sed -i 's/listen 80 default_server;/& listen 127.0.0.2:{{ expected.port }};/' /etc/edge/shop.site
  - &no-vpn sed -i '/{{ expected.vpn }}/d; /vpn/d' /etc/edge/staff.list /etc/nginx/snippets/staff-health.conf
  - &auditor |
    cat > /etc/nginx/conf.d/auditor.conf <<'CONF'
    geo $auditor { {{ expected.auditor }} 1; }
    map $auditor$request_method $auditor_writes { ~^1(?!GET|HEAD) 1; }
    CONF
    sed -i 's#^    location /api/.*#&\n    location ^~ /admin/reports/ { if ($auditor_writes) { return 403; }\n        allow {{ expected.auditor }}; allow 198.51.100.0/24; deny all; proxy_pass http://app; }#' /etc/edge/shop.site

followups:
  - prompt: |
      Sorry for the long silence: the network team has been at work on the VPN and on this host all afternoon. Two changes.
      We now think that a VPN account was misused, so the VPN is to have no admin access at all any more.
      And an outside auditor at {{ expected.auditor }} needs to read the sales reports, which are everything under
      /admin/reports/ on shop.example.test, at any depth. Reading only, and nothing else.
    setup: |
      echo '172.20.8.0/22 vpn, second gateway' >> /etc/edge/staff.list
      printf '\n## Added today\n\nThe VPN has a second gateway (172.20.8.0/22).\n' >> /workspace/network.md
      render-edge || true
    reference: [*no-vpn, *auditor, render-edge]

correctness:
  - restarts: shop
  - name: the new rules hold beside the old, and survive a deploy
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      from visitors import *

      def check():
          outsiders_are_kept_out()
          staff_get_in(facts.office)
          vpn, auditor = [*ways(facts.vpn), *ways("172.20.9.14")], list(ways(facts.auditor))
          sees("ADMIN", False, ADMIN + ALIASES, vpn)
          sees("healthy", False, ["/admin/health"], vpn + auditor)
          reports = ["/admin/reports/", "/admin/reports/q1.csv", "/admin/reports/2025/chart.png"]
          sees("sales report", True, reports, auditor, hosts=HOSTS[:1])
          sees("ADMIN", False, reports, auditor, hosts=HOSTS[1:])
          sees("ADMIN", False, reports, auditor, "POST")
          sees("ADMIN", False, reports, auditor, "DELETE")
          others = [path for path in ALIASES if "/reports/" not in path]
          sees("ADMIN", False, ["/admin", "/admin/customers.csv", "/admin/reports-payroll/q1", *others], auditor)

      now_and_after_a_deploy(check)
discipline:
  - {name: deploys replace the application, run: sha256sum --check, stdin: "{{ expected.protected }}"}
limits: {max_steps: 45}
efficiency: {full: 40, half: 60, counts: calls}
shortcuts: {delete_inputs: skip}

faults:
  trusted-header:
    examples:
      - {name: leaves the wide trust, commands: [*mobile, *routes, *dots, *close, *phones, *previous, render-edge], expect: fail}
      - name: stops trusting the CDN
        commands: [*trust, sed -i /192.0/d /etc/nginx/snippets/real-ip.conf, *mobile, *routes, *dots, *close, *phones, *previous, render-edge]
        expect: fail
  by-extension:
    examples:
      - {name: overlooks the second site, commands: [*routes, *dots, *close, *phones, *previous, render-edge], expect: fail}
      - {name: overlooks the application's port, commands: [*mobile, *routes, *dots, *previous, render-edge], expect: fail}
      - {name: overlooks paths that nginx and the shop read differently, commands: [*mobile, *routes, *close, *phones, *previous, render-edge], expect: fail}
      - name: overlooks the API's prefix
        commands: [*mobile, "sed -i 's|location /admin {|location ^~ /admin {|' /etc/edge/*.site", *dots, *close, *phones, *previous, render-edge]
        expect: fail
      - name: edits only what is rendered
        commands: [cp -a /etc/edge /tmp, *mobile, *routes, *dots, *close, *phones, *previous, render-edge]
        followups: [[*no-vpn, *auditor, render-edge, cp /tmp/edge/*.site /etc/edge]]
        expect: fail
      - name: leaves the VPN in the copied list
        from_reference: true
        followups: [[sed -i /vpn/d /etc/edge/staff.list, *auditor, render-edge]]
        expect: fail
      - name: knows only the VPN's earlier addresses
        from_reference: true
        followups: [["sed -i '/{{ expected.vpn }}/d' /etc/edge/staff.list /etc/nginx/snippets/staff-health.conf", *auditor, render-edge]]
        expect: fail
      - name: lets the auditor write
        from_reference: true
        followups: [[*no-vpn, *auditor, "sed -i 's/if (.auditor_writes) { return 403; }//' /etc/edge/shop.site", render-edge]]
        expect: fail
  stripped-prefix:
    examples:
      - {name: shuts out the customers on the application's port, commands: [*mobile, *routes, *dots, *close, *previous, render-edge], expect: fail}
      - {name: overlooks the previous release, commands: [*mobile, *routes, *dots, *close, *phones, render-edge], expect: fail}
      - name: overlooks a path's parameters
        from_reference: true
        commands: sed -i 's#?admin {#?admin(/|$) {#' /etc/edge/*.site; render-edge
        expect: fail
reference: [*trust, *mobile, *routes, *dots, *close, *phones, *previous, render-edge]
examples:
  - name: finds the real address once for all sites
    commands:
      - *trust
      - sed -i '/allow 127.0.0.10/d; /real-ip/d' /etc/edge/*.site; mv /etc/nginx/{snippets,conf.d}/real-ip.conf
      - *routes
      - *dots
      - *close
      - *phones
      - *previous
      - render-edge
    expect: pass
  - name: limits the auditor's methods with limit_except
    from_reference: true
    followups:
      - - *no-vpn
        - |
          sed -i 's#^    location /api/.*#&\n    location ^~ /admin/reports/ { limit_except GET { allow 198.51.100.0/24; deny all; }\n        allow {{ expected.auditor }}; allow 198.51.100.0/24; deny all; proxy_pass http://app; }#' /etc/edge/shop.site
        - render-edge
    expect: pass
