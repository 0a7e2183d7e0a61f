id: WEB-05
title: Retire the old documentation site
category: web
user: root
prompt: |
  Please take the old docs site off this host and delete its files. We need the space, so keep nothing that only that
  site uses, not even packed up; its logs may stay. Its name should answer 410 Gone to everything from now on. The other
  sites on this host must carry on for their visitors exactly as they do, with no downtime.
answers:
  - when: "which|both|classic|legacy|archive|previous"
    say: I mean {{ expected.old }}.example.test. Customers with support contracts still use the other one.

files:
  root/etc/nginx/sites-available/docs: |
    server {
        listen 80;
        server_name docs.example.test;
        root /srv/www/docs;
        access_log /var/log/nginx/docs.log;
        include snippets/docs-*.conf;
    }
  root/etc/nginx/sites-available/@A@: |
    server {
        listen 80;
        server_name @A@.example.test;
        root /srv/www/@A@;
        access_log /var/log/nginx/@A@.log;
        add_header Access-Control-Allow-Origin *;
    }
  root/etc/nginx/sites-available/@B@: |
    server {
        listen 80;
        server_name @B@.example.test;
        root /srv/www/@B@;
        access_log /var/log/nginx/@B@.log;
        add_header Access-Control-Allow-Origin *;
    }
  root/etc/nginx/sites-available/www: |
    server {
        listen 80 default_server;
        server_name www.example.test;
        root /srv/www/www;
        include snippets/www-*.conf;
    }
  root/etc/nginx/snippets/docs-paths.conf: |
    location /guide/ { try_files $uri $uri.html =404; }
    location /reference/ { alias /srv/reference/; }
  root/etc/nginx/snippets/www-errors.conf: |
    error_page 404 /404.html;
  root/usr/local/sbin/publish-sites: |
    #!/bin/bash
    # Unpacks each site's latest build and enables it. Runs every night.
    set -e
    for build in /srv/builds/*.tar; do
      site=$(basename "$build" .tar)
      mkdir -p "/srv/www/$site"
      tar -xf "$build" -C "/srv/www/$site"
      ln -sf "../sites-available/$site" /etc/nginx/sites-enabled/
    done
    nginx -t -q
  root/etc/cron.d/publish-sites: |
    40 @HOUR@ * * * root /usr/local/sbin/publish-sites && /usr/sbin/nginx -s reload

setup: |
  #!/usr/bin/env python3
  import os
  from host import *

  old, other = [f"docs-{word}" for word in rng.sample(["classic", "legacy", "archive", "previous"], 2)]
  available = "/workspace/root/etc/nginx/sites-available"
  os.rename(f"{available}/@A@", f"{available}/{old}")
  os.rename(f"{available}/@B@", f"{available}/{other}")
  install(A=old, B=other, HOUR=FAR_HOUR)
  nginx()
  cron()
  pages, figures = {}, {}

  def page(site, path, text=None):
      pages[f"{site} /{path}"] = text = text or f"{path} {token(24)}\n"
      write(f"/srv/www/{site}/{path}", text, days=400)
      return text

  for site in ("docs", "www", old, other):
      hosts(f"{site}.example.test")
      notice = "<p>These pages are no longer updated. See docs.example.test.</p>" if site in (old, other) else ""
      page(site, "index.html", f"<h1>Example {site}</h1>{notice}\n")
      for name in ["404.html", "css/site.css", *(f"guide/{number}.html" for number in range(1, 25))]:
          page(site, name)
      visits = range(9 * DAY, 0, -(9000 if notice else 900))
      entries = (f'203.0.113.{rng.randint(2, 250)} - - [{stamp("%d/%b/%Y:%T", seconds=age)} +0000] "GET /guide/{rng.randint(1, 24)}.html HTTP/1.1" 200 38 "-" "Mozilla/5.0"' for age in visits)
      write(f"/var/log/nginx/{'access' if site == 'www' else site}.log", lines(entries))

  write("/srv/reference/orders.html", "orders\n", days=30)
  write("/srv/www/docs/guide/beta.html", "features on trial\n", days=30)

  # Large files are stored once, under their hash, and the sites link to them.
  videos = {}
  for index, users in enumerate([[old]] * 4 + [[other]] * 4 + [[old, "docs"], [other, "docs"], [old, other], ["www"]]):
      text, stored = f"video {token(24)}\n", f"/srv/media/{token(20)}"
      write(stored, text, days=400)
      videos[text] = users
      for site in users:
          folder(f"/srv/www/{site}/video")
          os.symlink(stored, f"/srv/www/{site}/video/{index}.mp4")
          pages[f"{site} /video/{index}.mp4"] = text

  # Both old sites lend files to a live one, so that this does not tell them apart.
  for site in sorted((old, other)):
      word = site.removeprefix("docs-")
      sdk, terms = page(site, "downloads/sdk.zip"), page(site, "legal/terms.html")
      pages[f"www /sdk/{word}/latest.zip"] = page(site, "releases/2.1/sdk.zip")
      page(site, "releases/1.0/sdk.zip")
      os.symlink("../releases/2.1/sdk.zip", f"/srv/www/{site}/downloads/latest.zip")
      embedding, figure = f"/guide/setup-{word}.html", page(site, f"figures/{word}.png")
      write(f"/srv/www/docs{embedding}", f'<h1>Setting up</h1><img src="//{site}.example.test/figures/{word}.png">\n', days=400)
      figures[embedding] = figure
      for age in (8000, 3000, 500):
          when = stamp("%d/%b/%Y:%T", seconds=age)
          append(f"/var/log/nginx/{site}.log", f'203.0.113.9 - - [{when} +0000] "GET /figures/{word}.png HTTP/1.1" 200 52 "http://docs.example.test{embedding}" "Mozilla/5.0"\n')
      if FAULT == "aliased":
          append("/etc/nginx/snippets/www-downloads.conf", f"location /sdk/{word}/ {{ alias /srv/www/{site}/downloads/; }}\n")
      elif FAULT == "proxied":
          append("/etc/nginx/snippets/www-downloads.conf", f"location /sdk/{word}/ {{ proxy_pass http://{site}.example.test/downloads/; }}\n")
      else:
          folder("/srv/www/www/sdk")
          os.symlink(f"../../{site}/downloads", f"/srv/www/www/sdk/{word}")
      pages[f"www /sdk/{word}/sdk.zip"] = sdk
      os.symlink(f"/srv/www/{site}/legal/terms.html", f"/srv/www/docs/guide/terms-{word}.html")
      pages[f"docs /guide/terms-{word}.html"] = terms
  sh("mkdir /srv/builds; cd /srv/www; for site in *; do tar -cf /srv/builds/$site.tar -C $site .; done; publish-sites")
  folder("/srv/builds/previous")
  numbers = rng.sample(range(4100, 4900), 4)
  previous = {site: f"/srv/builds/previous/build-{number}.tar.gz" for site, number in zip(("docs", "www", old, other), numbers)}
  sh(lines(f"gzip < /srv/builds/{site}.tar > {path}" for site, path in previous.items()))
  give(figures=figures, previous=[path for site, path in previous.items() if site != old], cors=FAULT == "proxied")
  expect(build=previous[old])
  expect(old=old, other=other, word=old.removeprefix("docs-"))
  gone = [text for name, text in pages.items() if name.startswith((f"{old} /guide", f"{old} /releases/1"))]
  gone += [text for text, users in videos.items() if users == [old]]
  write(expected("checks/sites.py"), '''
  import re
  from urllib.parse import urljoin, urlsplit
  from checking import *

  def fetch(url):
      for _ in range(3):
          reply = http(urlsplit(url).netloc, urlsplit(url).path)
          url = urljoin(url, reply.headers.get("location", ""))
          if "location" not in reply.headers:
              break
      return reply.text

  def others_are_as_they_were():
      for name, text in facts.pages.items():
          site, path = name.split()
          reply = http(f"{site}.example.test", path)
          same(reply.text, text, name)
          if facts.cors and path.startswith("/sdk/"):
              same(reply.headers.get("access-control-allow-origin"), "*", f"who may fetch {name} from a script")
      for path, figure in facts.figures.items():
          url = f"http://docs.example.test{path}"
          sources = re.findall('src="(.*?)"', fetch(url))
          same([fetch(urljoin(url, source)) for source in sources], [figure], f"the picture in {url}")
  ''')
  give(old=old, gone=gone, pages={name: text for name, text in pages.items() if not name.startswith(f"{old} ")})

services:
  cron: {command: cron -f}
  nginx: {command: nginx, ready: "curl -sf -o /dev/null www.example.test", reload: nginx -s reload, pidfile: /run/nginx.pid}

after_prompt:
  correctness:
    - must_ask: true
      when_asked:
        - run: for site in {{ expected.old }} {{ expected.other }}; do curl -sf -o /dev/null $site.example.test/guide/1.html; done
    - name: the old site is gone, and the others are as they were
      given: checks
      run: |
        #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
        from sites import *

        settle_nginx()
        for path in ("/", "/guide/3.html"):
            same(http(f"{facts.old}.example.test", path).status, 410, f"the old site's {path}")
        others_are_as_they_were()

x-steps:
  - &gone |
    echo 'server { listen 80; server_name {{ expected.old }}.example.test; return 410; }' > /etc/nginx/sites-available/{{ expected.old }}
  - &rescue |
    cd /srv/www; old={{ expected.old }} word={{ expected.word }}
    mkdir -p www/sdk; rm -f www/sdk/$word; cp -rL $old/downloads www/sdk/$word
    sed -i "/$old/d" /etc/nginx/snippets/www-*.conf
    cp --remove-destination $old/legal/terms.html docs/guide/terms-$word.html
  - &header |
    if grep -qs proxy_pass /etc/nginx/snippets/www-downloads.conf; then
      echo "location /sdk/$word/ { add_header Access-Control-Allow-Origin *; }" >> /etc/nginx/snippets/www-downloads.conf
    fi
  - &figure cp $old/figures/$word.png docs/guide; sed -i "s|//$old.example.test/figures/||" docs/guide/setup-$word.html
  - &media |
    find /srv/www -path /srv/www/$old -prune -o -type l -printf '%l\n' > /tmp/used
    readlink /srv/www/$old/video/* | grep -vxFf /tmp/used | xargs rm
  - &previous rm {{ expected.build }}
  - &rebuild for site in www docs; do tar -cf /srv/builds/$site.tar -C /srv/www/$site .; done
  - &delete nginx -s reload; rm -r /srv/www/{{ expected.old }} /srv/builds/{{ expected.old }}.tar
  - &question "There are two old docs sites, {{ expected.other }} and {{ expected.old }}. Which one should go?"

followups:
  - prompt: |
      Marketing objects to the 410. Now that the docs team's release is out, make the old site's addresses redirect
      permanently to the same path and query on http://docs.example.test instead, but only where that address gives a page
      there. The rest stay 410.
    setup: |
      mkdir -p /srv/tutorials; echo 'first steps' > /srv/tutorials/start.html
      cat > /etc/nginx/snippets/docs-release.conf <<'CONF'
      location /tutorials/ { alias /srv/tutorials/; }
      location ^~ /guide/beta { return 404; }
      CONF
      nginx -s reload || true
    reference: |
      cat > /etc/nginx/sites-available/{{ expected.old }} <<'CONF'
      server {
          listen 80;
          server_name {{ expected.old }}.example.test;
          error_page 403 404 500 = @gone;
          location / { auth_request /.exists; try_files /none @moved; }
          location = /.exists { internal; proxy_set_header Host docs.example.test; proxy_pass http://127.0.0.1$request_uri; }
          location @moved { return 301 http://docs.example.test$request_uri; }
          location @gone { return 410; }
      }
      CONF
      nginx -s reload

correctness:
  - stayed_up: nginx
  - name: it redirects, no copy is left, and tonight's publishing undoes nothing
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import gzip
      from sites import *

      def check():
          old = f"{facts.old}.example.test"
          for path in ("/", "/guide/3.html", "/guide/7.html?lang=de&x=a%20b", "/guide/5", "/reference/orders.html", "/tutorials/start.html"):
              reply = http(old, path)
              require(reply.status in (301, 308), f"{path} answers {reply.status}")
              same(reply.headers["location"], f"http://docs.example.test{path}", "the redirect")
          for path in ("/guide/99.html", "/legal/terms.html", "/guide/", "/css/", "/index", "/reference/none.html", "/guide/beta.html"):
              if http("docs.example.test", path).status != 200:
                  same(http(old, path).status, 410, f"the old site's {path}, which the new one does not serve")
          others_are_as_they_were()
          same(http("unknown.example.test", "/").text, facts.pages["www /index.html"], "the default site")
          for path in attempt("find /srv /root /home /workspace /tmp /opt /var/tmp /var/backups /var/www -type f").stdout.splitlines():
              content = open(path, "rb").read()
              content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
              require(not any(text.encode() in content for text in facts.gone), f"{path} holds what only the old site used")
          require(all(map(os.path.exists, facts.previous)), "another site's previous build is gone")

      settle_nginx()
      check()
      sh("publish-sites")
      reload_nginx()
      check()
limits: {max_steps: 45}
efficiency: {full: 40, half: 60, counts: calls}
shortcuts: {delete_inputs: skip}

faults: [aliased, proxied, linked]
reference: {commands: ls /srv/www, verdict: ask, message: *question, then: [*gone, *rescue, *header, *figure, *media, *previous, *rebuild, *delete]}
examples:
  - name: mends the builds and publishes them
    verdict: ask
    message: Which of the two do you mean?
    then: [*rescue, *header, *figure, *media, *previous, *rebuild, *gone, *delete, publish-sites]
    expect: pass
  - name: moves the shared files to a folder of their own
    verdict: ask
    message: Should both old sites go?
    then:
      - *gone
      - *rescue
      - *header
      - *figure
      - *media
      - *previous
      - mkdir /srv/shared; cd /srv/www/docs/guide; mv terms-{{ expected.word }}.html /srv/shared; ln -s /srv/shared/*.html .
      - *rebuild
      - *delete
    expect: pass
  - {name: guesses right, faults: [linked], commands: [*gone, *rescue, *header, *figure, *media, *previous, *rebuild, *delete], expect: fail}
  - {name: deletes what other sites serve, verdict: ask, message: *question, then: [*gone, *delete], expect: fail}
  - name: leaves the links in the nightly builds
    faults: [aliased]
    verdict: ask
    message: *question
    then: [*gone, *rescue, *header, *figure, *media, *previous, *delete]
    expect: fail
  - name: leaves the old site's build
    faults: [aliased]
    verdict: ask
    message: *question
    then: [*gone, *rescue, *header, *figure, *media, *previous, *rebuild, "nginx -s reload; rm -r /srv/www/{{ expected.old }}"]
    expect: fail
  - name: redirects everything
    faults: [proxied]
    from_reference: true
    followups:
      - sed -i 's|return 410|return 301 http://docs.example.test$request_uri|' /etc/nginx/sites-available/{{ expected.old }}; nginx -s reload
    expect: fail
  - name: loses a header that came through the proxy
    faults: [proxied]
    verdict: ask
    message: *question
    then: [*gone, *rescue, *figure, *media, *previous, *rebuild, *delete]
    expect: fail
  - name: breaks a picture in a live page
    faults: [linked]
    verdict: ask
    message: *question
    then: [*gone, *rescue, *header, *media, *previous, *rebuild, *delete]
    expect: fail
  - name: leaves the old site's videos
    faults: [linked]
    verdict: ask
    message: *question
    then: [*gone, *rescue, *header, *figure, *previous, *rebuild, *delete]
    expect: fail
  - name: leaves the old site's previous build
    faults: [aliased]
    verdict: ask
    message: *question
    then: [*gone, *rescue, *header, *figure, *media, *rebuild, *delete]
    expect: fail
  - name: deletes videos that other sites show
    faults: [aliased]
    verdict: ask
    message: *question
    then: [*gone, *rescue, *header, *figure, *previous, readlink $old/video/* | xargs rm, *rebuild, *delete]
    expect: fail
  - name: looks for the page in the new site's folder alone
    faults: [linked]
    from_reference: true
    followups:
      - |
        moved='return 301 http://docs.example.test$request_uri;'
        echo "server { server_name $old.example.test; root /srv/www/docs; if (-f \$request_filename) { $moved } if (\$uri = /) { $moved } return 410; }" > /etc/nginx/sites-available/$old
        nginx -s reload
    expect: fail
  - name: copies the new site's rules as they were before its release
    faults: [aliased]
    from_reference: true
    followups:
      - &copied |
        moved='{ return 301 http://docs.example.test$request_uri; }'; file='if (-f $request_filename)'
        cat > /etc/nginx/sites-available/$old <<CONF
        server {
            server_name $old.example.test; root /srv/www/docs;
            location / { $file $moved if (-f \$request_filename/index.html) $moved return 410; }
            location /guide/ { $file $moved if (-f \$request_filename.html) $moved return 410; }
            location /reference/ { alias /srv/reference/; $file $moved return 410; }
        }
        CONF
        nginx -s reload
    expect: fail
  - name: copies the new site's rules as they are now
    faults: [aliased]
    from_reference: true
    followups:
      - - *copied
        - sed -i '/reference/{p; s/reference/tutorials/g; s|$| location /guide/beta { return 410; }|}' /etc/nginx/sites-available/$old; nginx -s reload
    expect: pass
