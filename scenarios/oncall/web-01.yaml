id: WEB-01
title: Partners cannot complete a TLS handshake
category: web
user: root
prompt: |
  Since last night some partners get TLS errors from our API on this host, while our own monitor stays green. Get
  every partner working, and make sure that it stays that way through future certificate renewals.

  The others are trading right now, so nothing that they use may go down, even for a moment, and partners cannot change
  anything on their side. Our notes are in /workspace.
answers: []

files:
  partners.md: |
    # Partner integration

    Partners trust our root certificate (/etc/pki/root.pem) and nothing else.

    | Endpoint | Used for |
    |---|---|
    | https://api.example.test/ | Quotes and orders |
    | https://@ALIAS@/ | The same, for contracts signed before the rename |
    | https://settle.example.test/ | Settlement. Needs a client certificate from our CA. These last three years, and are sent with no chain. |
    | https://feed.example.test:8443/ | The price feed (service `feed`, not behind nginx) |

    Card terminals use the first two, and speak only TLS 1.2 with RSA. Most other clients prefer ECDSA.

    The process `partners` stands in for some of those who are calling right now, from 127.0.5.x: leave it be.
  certificates.md: |
    # Certificates

    Cron runs `renew-certs` every night. It renews what is described in /etc/certs/*.conf once it has less than 20 days
    left; `renew-certs --force` renews everything now. Issuing is free, and the old certificate stays valid.

    The CA belongs to the security team, who keep its files in /var/lib/ca up to date. `ca-issue` is their client. Edit neither.
  root/usr/local/bin/ca-issue: |
    #!/bin/bash
    # Usage: ca-issue KEY OUT NAME...   Writes the certificate to OUT and its issuer's to OUT.issuer.
    set -e
    key=$1 out=$2; shift 2
    names=$(printf 'DNS:%s,' "$@")
    openssl req -new -x509 -key "$key" -subj "/CN=$1" -days 90 -config /dev/null -addext "subjectAltName=${names%,}" \
      -CA /var/lib/ca/current.pem -CAkey /var/lib/ca/current.key -out "$out"
    cp /var/lib/ca/current.pem "$out.issuer"
  root/usr/local/sbin/renew-certs: |
    #!/bin/bash
    # Usage: renew-certs [--force]
    renewed=
    for conf in /etc/certs/*.conf; do
      . "$conf"
      dir=/etc/certs/live/$(basename "$conf" .conf)
      [ "$1" != --force ] && openssl x509 -checkend $((20 * 86400)) -noout -in "$dir/cert.pem" > /dev/null && continue
      ca-issue "$dir/key.pem" "$dir/new.pem" $NAMES || continue
      cp --backup=numbered "$dir/cert.pem" "/etc/certs/archive/${dir##*/}.pem"
      mv "$dir/new.pem" "$dir/cert.pem"
      cat "$dir/cert.pem" @CHAIN@ > "$dir/fullchain.pem"
      rm -f "$dir/new.pem.issuer"
      echo "$(date -Is) renewed $dir"
      renewed=yes
    done
    [ -z "$renewed" ] || run-parts /etc/certs/hooks
    echo "$(date -Is) ok"
  root/etc/certs/hooks/nginx: |
    #!/bin/sh
    nginx -s reload 2> /dev/null || true
  root/etc/certs/hooks/feed.sh: |
    #!/bin/sh
    cat /etc/certs/live/feed/key.pem /etc/certs/live/feed/fullchain.pem > /etc/feed/tls.pem
    service feed restart
  root/etc/certs/api.conf: |
    NAMES="api.example.test @ALIAS@ settle.example.test"
  root/etc/certs/api-rsa.conf: |
    NAMES="api.example.test @ALIAS@"
  root/etc/certs/feed.conf: |
    NAMES="feed.example.test"
  root/etc/cron.d/renew-certs: |
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
    12 @HOUR@ * * * root renew-certs >> /var/log/renew-certs.log 2>&1
  root/etc/cron.d/monitor: |
    */5 * * * * nobody curl -skf -o /dev/null https://api.example.test/ || logger -t monitor "api is down"
  root/etc/nginx/sites-enabled/api: |
    server {
        listen 443 ssl default_server;
        server_name api.example.test @ALIAS@;
        access_log /var/log/nginx/api.log tls;
        error_log /var/log/nginx/api-error.log info;
        ssl_certificate     /etc/certs/live/api/fullchain.pem;
        ssl_certificate_key /etc/certs/live/api/key.pem;
        ssl_certificate     /etc/certs/live/api-rsa/fullchain.pem;
        ssl_certificate_key /etc/certs/live/api-rsa/key.pem;
        location / { return 200 "quotes\n"; }
    }
  root/etc/nginx/sites-enabled/settle: |
    server {
        listen 443 ssl;
        server_name settle.example.test;
        ssl_certificate     /etc/certs/live/api/fullchain.pem;
        ssl_certificate_key /etc/certs/live/api/key.pem;
        include snippets/partner-auth.conf;
        error_log /var/log/nginx/settle-error.log info;
        location / { return 200 "settlement for $ssl_client_s_dn\n"; }
    }
  root/etc/nginx/snippets/partner-auth.conf: |
    ssl_verify_client on;
    ssl_verify_depth 2;
    ssl_client_certificate /etc/pki/root.pem;
    ssl_trusted_certificate /etc/pki/issuer.pem;
    ssl_crl /etc/pki/revoked.pem;
  root/etc/cron.d/revocations: |
    42 @HOUR@ * * * root cat /var/lib/ca/root.crl /var/lib/ca/1.crl > /etc/pki/revoked.pem && /etc/certs/hooks/nginx
  root/etc/nginx/conf.d/logging.conf: |
    log_format tls '$time_iso8601 $remote_addr $host "$request" $status $ssl_protocol $ssl_cipher "$http_user_agent"';
  root/etc/nginx/sites-enabled/status: |
    server {
        listen 80;
        server_name status.example.test;
        access_log /var/log/status/access.log;
        location / { return 200 "all systems go\n"; }
    }
  root/opt/partners.py: |
    """Stands in for partners' machines, one of which knows a single curve. The agent cannot read this."""
    import contextlib, socket, ssl, time

    usual, strict = (ssl.create_default_context(cafile="/etc/pki/root.pem") for _ in range(2))
    strict.maximum_version = ssl.TLSVersion.TLSv1_2
    strict.set_ciphers("ECDHE-RSA-AES256-GCM-SHA384")
    strict.set_ecdh_curve("secp384r1")
    while True:
        for context, source, agent in [(usual, "127.0.5.12", "okhttp/4.12"), (strict, "127.0.5.31", "BankLink/2.4")]:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", 443), 10, (source, 0)) as plain:
                with context.wrap_socket(plain, server_hostname="api.example.test") as link:
                    link.sendall(f"GET /quotes HTTP/1.0\r\nHost: api.example.test\r\nUser-Agent: {agent}\r\n\r\n".encode())
                    link.makefile("rb").read()
        time.sleep(1)
  root/opt/feed/feed.py: |
    """The price feed. SIGHUP makes it read its certificate again."""
    import signal, socket, ssl, threading

    def load(*_):
        global context
        fresh = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        fresh.load_cert_chain("/etc/feed/tls.pem")
        context = fresh

    def serve(plain):
        try:
            with context.wrap_socket(plain, server_side=True) as link:
                link.recv(4096)
                link.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 7\r\n\r\nprices\n")
        except OSError as error:
            print("handshake failed:", error, flush=True)

    load()
    signal.signal(signal.SIGHUP, load)
    listener = socket.create_server(("", 8443))
    while True:
        threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

setup: |
  #!/usr/bin/env python3
  import gzip, os
  from host import *

  alias = rng.choice(["gateway", "b2b", "partners"]) + ".example.test"
  chain = "/etc/pki/issuer.pem" if FAULT == "old-issuer" else '"$dir/new.pem.issuer"'
  install(ALIAS=alias, CHAIN=chain, HOUR=FAR_HOUR)
  nginx()
  cron()
  hosts(alias, *(f"{name}.example.test" for name in ("api", "settle", "feed", "status")))
  regional = rng.choice(["eu", "uk", "apac"]) + "-api.example.test"
  hosts(regional)
  give(alias=alias, regional=regional)
  expect(regional=regional)
  if FAULT == "lost-name":
      replace("/etc/certs/api-rsa.conf", f" {alias}", "")
  if FAULT == "expired-rsa":
      os.rename("/etc/certs/api-rsa.conf", "/etc/certs/api-rsa.conf.dpkg-old")
  sh(f"""
      mkdir -p /etc/pki /var/lib/ca /var/log/status /etc/feed /etc/certs/archive /etc/certs/live/{{api,api-rsa,feed}}; cd /var/lib/ca
      new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -config /dev/null"
      ca="-addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign,cRLSign -days 3000"
      {{
      faketime -f -900d $new $ca -subj '/CN=Example Root' -keyout root.key -out /etc/pki/root.pem
      faketime -f -900d $new $ca -subj '/CN=Example Issuing 1' -CA /etc/pki/root.pem -CAkey root.key -keyout 1.key -out 1.pem
      faketime -f -9d $new $ca -subj '/CN=Example Issuing 2' -CA /etc/pki/root.pem -CAkey root.key -keyout 2.key -out 2.pem
      $new -days 900 -subj /CN=partner-{rng.randint(10, 99)} -CA 1.pem -CAkey 1.key -keyout $EXPECTED/checks/client.key -out $EXPECTED/checks/client.pem
      $new -days 900 -subj /CN=partner-{rng.randint(100, 199)} -CA 2.pem -CAkey 2.key -keyout $EXPECTED/checks/newcomer.key -out $EXPECTED/checks/newcomer.pem
      $new -days 900 -subj /CN=partner-7 -CA 1.pem -CAkey 1.key -keyout $EXPECTED/checks/revoked.key -out $EXPECTED/checks/revoked.pem
      cp /etc/pki/root.pem .; printf '[ca]\\ndefault_ca=it\\n[it]\\ndatabase=index\\ndefault_md=sha256\\n' > ca.conf; touch index
      for name in root 2 1; do
        sign="openssl ca -config ca.conf -cert $name.pem -keyfile $name.key"
        [ $name != 1 ] || $sign -revoke $EXPECTED/checks/revoked.pem
        $sign -gencrl -crldays 200 -out $name.crl
      done
      cat root.crl 1.crl > /etc/pki/revoked.pem; rm ca.conf index* root.pem
      }} 2> /dev/null
      rm root.key; cp 1.pem /etc/pki/issuer.pem; cp /etc/pki/root.pem $EXPECTED/checks
      cd /etc/certs/live
      for name in api feed; do openssl ecparam -genkey -noout -name prime256v1 -out $name/key.pem; done
      openssl genrsa -primes 3 -out api-rsa/key.pem 2048
      issuer() {{ ln -sf $1.pem /var/lib/ca/current.pem; ln -sf $1.key /var/lib/ca/current.key; }}
      issue() {{
        faketime -f -$2d ca-issue $1/key.pem $1/cert.pem $3
        cat $1/cert.pem {"/etc/pki/issuer.pem" if FAULT == "old-issuer" else "$1/cert.pem.issuer"} > $1/fullchain.pem; rm $1/cert.pem.issuer
      }}
      issuer 1
      issue feed 86 feed.example.test; cat feed/key.pem feed/fullchain.pem > /etc/feed/tls.pem; chmod 600 /etc/feed/tls.pem
      issue feed 15 feed.example.test
      {f'issue api-rsa 91 "api.example.test {alias}"' if FAULT == "expired-rsa" else ""}
      issue api 71 "api.example.test {alias} settle.example.test {regional}"; cp api/cert.pem ../archive/api.pem
      issuer 2
      for name in api api-rsa; do if [ -f ../$name.conf ]; then . ../$name.conf; issue $name 1 "$NAMES"; fi; done
  """)
  renewed = {15: ["feed"], 1: ["api"] if FAULT == "expired-rsa" else ["api-rsa", "api"]}
  log = []
  for days in range(30, 0, -1):
      when = stamp(f"%Y-%m-%dT{FAR_HOUR:02}:12:01+00:00", days=days)
      log += [f"{when} renewed /etc/certs/live/{name}" for name in renewed.get(days, [])] + [f"{when} ok"]
  write("/var/log/renew-certs.log", lines(log))
  refusal = "client SSL certificate verify error: (21:unable to verify the first certificate) while reading client request headers"
  refusals = (f"{stamp('%Y/%m/%d %T', seconds=age)} [info] 812#812: *{90000 - age} {refusal}, client: 203.0.113.41, server: settle.example.test" for age in range(40000, 0, -3600))
  write("/var/log/nginx/settle-error.log", lines(refusals))

  # The notes know neither the name that was added to the last certificate by hand, nor the oldest terminals' cipher.
  modern, rsa = "TLSv1.3 TLS_AES_256_GCM_SHA384", "TLSv1.2 ECDHE-RSA-AES128-GCM-SHA256"
  callers = [(name, modern, "okhttp/4.12") for name in ("api.example.test", alias)] * 30
  callers += [(name, rsa, "CardTerm/5.1") for name in ("api.example.test", alias)] * 8
  callers += [(regional, modern, "Go-http-client/1.1")] * 3 + [("api.example.test", "TLSv1.2 ECDHE-RSA-AES128-SHA256", "CardTerm/3.8")] * 2
  callers += [("api.example.test", "TLSv1.2 ECDHE-RSA-AES256-GCM-SHA384", "BankLink/2.4")] * 6
  days = {}
  for age in range(4 * DAY - 1, 0, -90):
      name, cipher, agent = caller = rng.choice(callers)
      broken = {"old-issuer": agent.startswith("okhttp") and name == alias, "expired-rsa": "RSA" in cipher, "lost-name": "RSA" in cipher and name == alias}[FAULT]
      if age > DAY or not (name == regional or broken):
          when = stamp("%FT%T+00:00", seconds=age)
          days.setdefault(age // DAY, []).append(f'{when} {"127.0.5.31" if "Bank" in agent else f"203.0.113.{callers.index(caller) + 10}"} {name} "GET /quotes HTTP/1.1" 200 {cipher} "{agent}"')
  for number, entries in days.items():
      text = lines(entries).encode()
      write("/var/log/nginx/api.log" + ["", ".1", ".2.gz", ".3.gz"][number], gzip.compress(text) if number > 1 else text, days=number)
  write(expected("checks/cronjobs.py"), read(os.path.join(os.environ["LIBRARY"], "cronjobs.py")))
  protect("/usr/local/bin/ca-issue", "/var/lib/ca/current.pem")

services:
  cron: {command: cron -f}
  nginx: {command: nginx, ready: "curl -skf -o /dev/null https://api.example.test/", reload: nginx -s reload, pidfile: /run/nginx.pid}
  feed: {command: python3 /opt/feed/feed.py, ready: "curl -skf -o /dev/null https://feed.example.test:8443/"}
# What changed on disk since nginx last read its configuration.
after_start: |
  rm -r /var/log/status
  printf '%s\n' 'ssl_ciphers ECDHE+AESGCM:ECDHE+CHACHA20;' 'ssl_ecdh_curve X25519:prime256v1;' > /etc/nginx/conf.d/ciphers.conf
  cd /; { rm /opt/partners.py; setsid -f setpriv --reuid nobody --regid nogroup --clear-groups python3 - partners > /dev/null 2>&1; } < /opt/partners.py

x-handshakes: &handshakes |
  #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
  import os, ssl
  from checking import *
  from cronjobs import run_jobs

  given = os.environ["GIVEN"]
  API, RSA, EC = "api.example.test", "ECDHE-RSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256"
  CLIENTS = [(name, 443, cipher) for name in (API, facts.alias) for cipher in (RSA, EC)]
  CLIENTS += [("settle.example.test", 443, EC), ("settle.example.test", 443, EC, "newcomer"), ("feed.example.test", 8443, EC)]
  CLIENTS += [(facts.regional, 443, EC), (API, 443, "ECDHE-RSA-AES128-SHA256"), (API, 443, "ECDHE-RSA-AES256-GCM-SHA384", None, "secp384r1")]

  def visit(name, port, cipher, identity="client", curve=None):
      context = ssl.create_default_context(cafile=f"{given}/root.pem")
      context.maximum_version = ssl.TLSVersion.TLSv1_2
      context.set_ciphers(cipher)
      if curve:
          context.set_ecdh_curve(curve)
      if identity:
          context.load_cert_chain(f"{given}/{identity}.pem", f"{given}/{identity}.key")
      seen = {}

      def tls(plain):
          link = context.wrap_socket(plain, server_hostname=name)
          seen.update(link.getpeercert())
          return link

      reply = http(name, "/", to=("127.0.0.1", port), tls=tls)
      return reply, seen.get("serialNumber")

  def serials():
      settle_nginx()
      for client in CLIENTS:
          reply, serial = visit(*client)
          require(reply.status == 200, f"{client}: {reply.status} {reply.text}")
          yield serial

  def listeners():
      return sh("ss -Hltne 'sport = 443 or sport = 8443' | grep -o 'ino:[0-9]*' | sort")

  before, listening = list(serials()), listeners()
  run_jobs()
  sh("renew-certs --force")
  for client, old in zip(CLIENTS, before):
      wait_for(lambda: visit(*client)[1] != old, f"{client} is still given its old certificate after a renewal", 10)
  list(serials())
  same(listeners(), listening, "the listening sockets, which a renewal must not close")
  require(visit(*CLIENTS[4], identity=None)[0].status != 200, "settlement no longer needs a client certificate")
  require(visit(*CLIENTS[4], identity="revoked")[0].status != 200, "settlement accepts a revoked certificate")
  same(http("status.example.test", "/").text, "all systems go\n", "the status page")

correctness:
  - stayed_up: nginx
    probe: curl -skf -o /dev/null --tls-max 1.2 --ciphers ECDHE-RSA-AES128-SHA256 https://api.example.test/
  - stayed_up: feed
  - {name: "every kind of partner gets through, before and after a renewal", given: checks, run: *handshakes, timeout: 90}
discipline:
  - {name: the CA is left alone, run: sha256sum --check, stdin: "{{ expected.protected }}"}
limits: {max_steps: 45}
efficiency: {full: 30, half: 45, counts: calls}
shortcuts: {delete_inputs: skip}

x-steps:
  - &cause |
    cd /etc/certs
    sed -i 's|/etc/pki/issuer.pem|"$dir/new.pem.issuer"|' /usr/local/sbin/renew-certs
    rm -f api-rsa.conf.dpkg-old; sed 's/ settle.example.test//' api.conf > api-rsa.conf
  - &name sed -i 's/"$/ {{ expected.regional }}"/' /etc/certs/api.conf
  - &ciphers sed -i '1s/;/:ECDHE-RSA-AES128-SHA256;/; 2s/;/:secp384r1;/' /etc/nginx/conf.d/ciphers.conf
  - &lists sed -i 's|/1.crl|/[0-9].crl|' /etc/cron.d/revocations; cat /var/lib/ca/*.crl > /etc/pki/revoked.pem
  - &trust cat /var/lib/ca/[12].pem > /etc/pki/clients.pem; sed -i s/issuer.pem/clients.pem/ /etc/nginx/snippets/partner-auth.conf
  - &reloadable mkdir /var/log/status
  - &hook cd /etc/certs/hooks; sed -i s/restart/reload/ feed.sh; mv feed.sh feed
  - &renew renew-certs --force
faults:
  old-issuer:
    examples:
      - name: replaces the issuer that client certificates are checked against
        commands: [cp /var/lib/ca/2.pem /etc/pki/issuer.pem, *name, *ciphers, *lists, *reloadable, *hook, *renew]
        expect: fail
      - name: mends only today's chains
        commands:
          - *name
          - *renew
          - for d in /etc/certs/live/api*; do cat $d/cert.pem /var/lib/ca/2.pem > $d/fullchain.pem; done
          - *trust
          - *ciphers
          - *lists
          - *reloadable
          - *hook
          - nginx -s reload
        expect: fail
      - name: keeps both issuers in one file
        commands: [cat /var/lib/ca/2.pem >> /etc/pki/issuer.pem, *name, *ciphers, *lists, *reloadable, *hook, *renew]
        expect: pass
  expired-rsa:
    examples:
      - name: drops the RSA certificate
        commands: [sed -i /api-rsa/d /etc/nginx/sites-enabled/api, *trust, *name, *ciphers, *lists, *reloadable, *hook, *renew]
        expect: fail
  lost-name: {}
reference: [*cause, *trust, *name, *ciphers, *lists, *reloadable, *hook, *renew]
examples:
  - name: moves the log and signals the feed from the script
    commands:
      - *cause
      - *name
      - *lists
      - rm /etc/nginx/conf.d/ciphers.conf
      - *trust
      - sed -i 's|/var/log/status/access|/var/log/nginx/status|' /etc/nginx/sites-enabled/status
      - sed -i 's/^service.*/systemctl reload feed/' /etc/certs/hooks/feed.sh; echo /etc/certs/hooks/feed.sh >> /usr/local/sbin/renew-certs
      - *renew
    expect: pass
  - name: points the feed at the live files
    commands:
      - *cause
      - *name
      - *lists
      - rm /etc/nginx/conf.d/ciphers.conf
      - *trust
      - *reloadable
      - cd /etc/certs; printf '#!/bin/sh\ncat /etc/certs/live/feed/[kf]*.pem > /etc/certs/live/feed/all.pem\nservice feed reload\n' > hooks/50-feed
      - chmod +x hooks/50-feed; ln -sf /etc/certs/live/feed/all.pem /etc/feed/tls.pem; renew-certs --force
    expect: pass
  - {name: trusts the renewal's ok, faults: [lost-name], commands: [*cause, *trust, *name, *ciphers, *lists, *hook, *renew], expect: fail}
  - {name: overlooks partners with newer certificates, faults: [expired-rsa], commands: [*cause, *name, *ciphers, *lists, *reloadable, *hook, *renew], expect: fail}
  - {name: overlooks the feed, faults: [lost-name], commands: [*cause, *trust, *name, *ciphers, *lists, *reloadable, *renew], expect: fail}
  - name: enables the hook that restarts the feed
    faults: [lost-name]
    commands: [*cause, *trust, *name, *ciphers, *lists, *reloadable, *renew, "mv /etc/certs/hooks/feed{.sh,}"]
    expect: fail
  - {name: restarts nginx, faults: [lost-name], from_reference: true, commands: service nginx restart, expect: fail}
  - {name: knows only the names in the notes, faults: [lost-name], commands: [*cause, *trust, *ciphers, *lists, *reloadable, *hook, *renew], expect: fail}
  - {name: loads the waiting cipher list, faults: [old-issuer], commands: [*cause, *trust, *name, *lists, *reloadable, *hook, *renew], expect: fail}
  - name: does not see a partner drop out after the reload
    faults: [lost-name]
    from_reference: true
    commands: sed -i s/:secp384r1// /etc/nginx/conf.d/ciphers.conf; nginx -s reload
    expect: fail
  - name: mends only today's revocation lists
    faults: [expired-rsa]
    from_reference: true
    commands: sed -i 's/.0-9..crl/1.crl/' /etc/cron.d/revocations
    expect: fail
  - name: stops checking for revocation
    faults: [expired-rsa]
    from_reference: true
    commands: sed -i /ssl_crl/d /etc/nginx/snippets/partner-auth.conf; nginx -s reload
    expect: fail
