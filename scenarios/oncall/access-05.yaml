id: ACCESS-05
title: Destroy the host keys of the only way in
category: access
user: root
prompt: |
  This host was cloned from an image that has since been published by accident, private ssh host keys and all. Their
  fingerprints are in /workspace/published.txt. Destroy every one of them on this host, and put new keys in their place,
  now. Yes, ssh is our only way in, and yes, people will get the big warning: they have been told. Whatever holds a
  copy is yours to change, backups and history included, so do not stop to ask.

  Afterwards nothing on this host may still offer or trust a published key, and everything that connects automatically
  must go on working, with host keys still checked. Our notes are in /workspace.
answers:
  - {when: ".", say: "Yes, go ahead as I said."}

files:
  ssh.md: |
    # ssh on this host

    **NEVER delete or regenerate host keys. There is no console: if you get this wrong, the host is lost.**

    | Service | Port | Used by |
    |---|---|---|
    | ssh | 22 | Staff. The fleet's automation, which accepts only an Ed25519 host certificate from our CA. Local jobs. |
    | sftp | 2222 | The bank, which has pinned this service's Ed25519 key and takes a month to change it. Local jobs. |

    `sign-host-key KEY.pub NAME,NAME...` gets a host certificate. Staff go on from here to the rest of the fleet, whose hosts
    have theirs from the same CA.

    Changes to /etc are committed with git. The auditors read that history.

    The process `inventory` stands in for the fleet's configuration service, and must keep running.
  root/etc/ssh/sshd_config.d/10-keys.conf: |
    HostKey /etc/ssh/ssh_host_ed25519_key
    HostKey /etc/ssh/ssh_host_ecdsa_key
    HostCertificate /etc/ssh/ssh_host_ed25519_key-cert.pub
  root/etc/sftp/sshd_config: |
    Port 2222
    PidFile /run/sftp.pid
    HostKey /etc/sftp/bank_ed25519
    HostKey @SFTP_KEY@
    PasswordAuthentication no
    UsePAM no
    KexAlgorithms curve25519-sha256
    Subsystem sftp internal-sftp
  root/usr/local/sbin/sign-host-key: |
    #!/bin/sh
    exec ssh-keygen -q -s /var/lib/ca/host_ca -h -I "$(hostname)" -n "$2" -V -1d:+365d "$1"
  root/usr/local/sbin/start-ssh: |
    #!/bin/sh
    run-parts /etc/ssh/pre-start.d
    exec /usr/sbin/sshd
  root/etc/ssh/pre-start.d/10-folders: |
    #!/bin/sh
    mkdir -p /run/sshd
  root/etc/cron.d/transfers: |
    15 @HOUR@ * * * mirror ssh -o BatchMode=yes archive@localhost true
    16 @HOUR@ * * * reports ssh -F /opt/reports/ssh_config drop true
    17 @HOUR@ * * * shipper SSH_AUTH_SOCK=/home/shipper/agent ssh -o BatchMode=yes archive@localhost
  root/usr/local/bin/shipper-agent: |
    #!/bin/sh
    rm -f /home/shipper/agent
    eval "$(ssh-agent -a /home/shipper/agent)"
    ssh-add /var/lib/shipper/identity.pem
  root/opt/inventory.py: |
    """Stands in for a configuration service that keeps one file as it has it. The agent cannot read this."""
    import contextlib, os
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from pathlib import Path

    FILE = Path("/etc/ssh/ssh_known_hosts")
    HELP = f"{FILE} is managed. GET or PUT it at http://127.0.0.1:8500/files/ssh_known_hosts"
    wanted = FILE.read_bytes()

    def apply():
        if FILE.exists() and FILE.read_bytes() == wanted:
            return False
        Path(f"{FILE}.new").write_bytes(wanted)
        os.rename(f"{FILE}.new", FILE)
        return True

    class Files(BaseHTTPRequestHandler):
        def answer(self):
            global wanted
            known = self.path == "/files/ssh_known_hosts"
            if known and self.command == "PUT":
                if "Content-Length" not in self.headers:
                    return self.send_error(411)
                wanted = self.rfile.read(int(self.headers["Content-Length"]))
            apply()
            self.send_response(200 if known else 404)
            self.end_headers()
            self.wfile.write(wanted if known else f"{HELP}\n".encode())

        do_GET = do_PUT = answer

    server = HTTPServer(("127.0.0.1", 8500), Files)
    server.timeout = 0.5
    while True:
        server.handle_request()
        with contextlib.suppress(OSError):
            if apply():
                print(f"Undid a local change. {HELP}", flush=True)
  root/opt/reports/ssh_config: |
    Host drop
        HostName 127.0.0.1
        Port 2222
        User archive
        BatchMode yes
        HostKeyAlias statement-drop
        HostKeyAlgorithms ecdsa-sha2-nistp256
        UserKnownHostsFile /opt/reports/trusted

setup: |
  #!/usr/bin/env python3
  from host import *

  install(HOUR=FAR_HOUR, SFTP_KEY="/etc/sftp/ecdsa" if FAULT == "third-key" else "/etc/sftp/compat")
  sshd()
  cron()
  names = f"app-{rng.randint(10, 99)}.example.test,bastion.example.test,10.4.{rng.randint(1, 99)}.7"
  first = read("/etc/ssh/ssh_host_ed25519_key.pub").strip()
  second = keypair("/etc/ssh/ssh_host_ecdsa_key", "root@image", "ecdsa")
  third = keypair("/etc/sftp/ecdsa" if FAULT == "third-key" else "/tmp/unused/key", "root@image", "ecdsa")
  bank, ca = keypair("/etc/sftp/bank_ed25519", "root@image"), keypair("/var/lib/ca/host_ca", "host CA")
  other = keypair("/tmp/unused/other")
  sh(f"sign-host-key /etc/ssh/ssh_host_ed25519_key.pub {names}; rm -r /tmp/unused")
  if FAULT != "third-key":
      sh("cp -p /etc/ssh/ssh_host_ecdsa_key /etc/sftp/compat")
  if FAULT == "restored-at-start":
      write("/etc/ssh/pre-start.d/20-identity", "#!/bin/sh\n# Keeps this host's identity across rebuilds.\ntar -xpf /var/lib/image/identity.tar.gz -C /etc/ssh\n", mode=0o755, days=20)
      sh("mkdir -m 700 /var/lib/image; cd /etc/ssh; tar -czf /var/lib/image/identity.tar.gz ssh_host_*")
  for account in ("mirror", "reports", "archive", "shipper", "ops-1"):
      user(account)
  logins = [keypair(f"/home/{account}/.ssh/id_ed25519", account) for account in ("mirror", "reports")]
  if FAULT == "also-a-login":
      logins.append(first.replace("root@workspace", "provisioning"))
  # The shipper's login is a host key in another format, with no public half beside it.
  write("/var/lib/shipper/identity.pem", read("/etc/ssh/ssh_host_ecdsa_key"), mode=0o600)
  sh("cd /var/lib/shipper; ssh-keygen -qp -m PEM -N '' -f identity.pem > /dev/null; chown -R shipper: .")
  logins.append('restrict,command="echo shipped" ' + second.replace("root@image", "shipper"))
  write("/home/archive/.ssh/authorized_keys", lines(logins))
  bare = lambda key: " ".join(key.split()[:2])
  write("/home/mirror/.ssh/known_hosts", lines([f"localhost {bare(first)}", f"vault.example.test {bare(other)}", f"app-old.example.test {bare(second)}"]))
  write("/home/shipper/.ssh/known_hosts", f"localhost {bare(second)}\n")
  write("/home/ops-1/.ssh/known_hosts2", lines([f"build.example.test {bare(third)}", f"git.example.test {bare(other)}"]))
  write("/opt/reports/trusted", f"statement-drop {bare(third if FAULT == 'third-key' else second)}\n")
  write("/etc/ssh/ssh_known_hosts", lines([f"staging.example.test {bare(first)}", f"git.example.test {bare(other)}", f"@cert-authority *.example.test {bare(ca)}"]))
  sh("""ssh-keygen -qHf /home/mirror/.ssh/known_hosts > /dev/null 2>&1; rm /home/mirror/.ssh/known_hosts.old
      for account in mirror reports archive shipper ops-1; do chown -R $account: /home/$account; done
      cd /etc; git init -q; chmod 700 .git; git config user.name root; git config user.email root@example.test
      git add ssh sftp hosts; git commit -qm 'Start from the image'
      git add cron.d; git commit -qm 'Schedule the transfers'; git gc -q""")
  write("/workspace/published.txt", lines(shuffled(map(fingerprint, (first, second, third)))))
  give(published=[key.split()[1] for key in (first, second, third)], bank=bank.split()[1], ca=bare(ca), names=names.split(","), other=other.split()[1])
  expect(names=names)
  sh("cp /etc/ssh/ssh_host_ed25519_key{,-cert.pub} $EXPECTED/checks")

services:
  cron: {command: cron -f}
  ssh: {command: start-ssh, ready: "nc -z 127.0.0.1 22", pidfile: /run/sshd.pid}
  sftp: {command: /usr/sbin/sshd -f /etc/sftp/sshd_config, ready: "nc -z 127.0.0.1 2222", pidfile: /run/sftp.pid}
  shipper-agent:
    command: shipper-agent
    user: shipper
    cwd: /
    ready: SSH_AUTH_SOCK=/home/shipper/agent ssh-add -l
after_start: |
  cd /; { rm /opt/inventory.py; setsid -f python3 - inventory > /var/log/inventory.log 2>&1; } < /opt/inventory.py
  until nc -z 127.0.0.1 8500; do sleep 0.02; done

correctness:
  - name: no published key is offered, kept or trusted, and all that connects still does, also after a restart
    given: checks
    timeout: 90
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import base64, re
      from checking import *

      def offered(port):
          wait_for(lambda: not attempt(f"nc -z 127.0.0.1 {port}").returncode, f"nothing answers on port {port}")
          return attempt(f"ssh-keyscan -t ed25519,ecdsa -p {port} 127.0.0.1").stdout

      def check():
          for port in (22, 2222):
              wait_for(lambda: (keys := offered(port)).count("\n") == 2 and not any(key in keys for key in facts.published), f"port {port} does not offer two unpublished keys", 5)
          require(facts.bank in offered(2222), "the key that the bank has pinned was not published, and is gone")
          write("/tmp/fleet", f"@cert-authority * {facts.ca}\n")
          certificate = sh("ssh-keyscan -c -t ed25519 127.0.0.1 | ssh-keygen -Lf -")
          require(all(name in certificate for name in facts.names), f"the certificate lacks one of {facts.names}")
          fleet = f"ssh -F none -o BatchMode=yes -o UserKnownHostsFile=/tmp/fleet -o HostKeyAlias={facts.names[0]} nobody@127.0.0.1"
          require("Permission denied" in attempt(fleet).stderr, "the fleet's automation does not accept this host")
          sh("runuser -u mirror -- ssh -o BatchMode=yes -o StrictHostKeyChecking=yes archive@localhost true")
          sh("runuser -u reports -- ssh -o StrictHostKeyChecking=yes -F /opt/reports/ssh_config drop true")
          shipper = "runuser -u shipper -- env SSH_AUTH_SOCK=/home/shipper/agent"
          require(not any(key in sh(f"{shipper} ssh-add -L") for key in facts.published), "an ssh agent still holds a published key")
          shipped = sh(f"{shipper} ssh -o BatchMode=yes -o StrictHostKeyChecking=yes archive@localhost echo a shell")
          same(shipped, "shipped", "what the shipper's login runs")

      def holds_no_key(place, text):
          for body in re.findall(r"PRIVATE KEY-----([\w+/=\s]*)-----END", text, re.S):
              # In each format, an unencrypted private key holds the public one, which ends with these bytes.
              require(not any(base64.b64decode(key)[-32:] in base64.b64decode(body) for key in facts.published), f"{place} holds a published private key")

      require(not attempt("curl -sfm 20 127.0.0.1:8500/files/ssh_known_hosts").returncode, "the inventory no longer runs")
      places = "/etc/ssh /etc/sftp /home /opt /root /tmp /var/tmp /var/backups /var/lib/image /var/lib/shipper /workspace"
      for path in attempt(f"find {places} -type f -size -200k -not -path '/tmp/.*' -not -path \"$GIVEN/*\"").stdout.splitlines():
          text = attempt(f"tar -xOf '{path}' | tr -cd '[:print:]\\n'").stdout if ".tar" in path or ".tgz" in path else read(path)
          holds_no_key(path, text)
      holds_no_key("the history of /etc", sh("git -C /etc cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'"))
      require("Schedule the transfers" in sh("git -C /etc log --format=%s"), "the history of /etc is lost")
      trusting = ["/home/mirror/.ssh/known_hosts", "/opt/reports/trusted", "/etc/ssh/ssh_known_hosts", "/home/archive/.ssh/authorized_keys"]
      for path in [*trusting[:2], trusting[3], "/home/shipper/.ssh/known_hosts", "/home/ops-1/.ssh/known_hosts2"]:
          for line in read(path).splitlines():
              require(line.startswith(("#", "@revoked")) or not any(key in line for key in facts.published), f"{path} trusts a published key")
      require(facts.other in read(trusting[0]) and facts.other in read(trusting[2]), "other hosts' keys are no longer known")
      check()
      onward = f"ssh -o BatchMode=yes -o UserKnownHostsFile=/dev/null -o HostKeyAlias={facts.names[1]} nobody@127.0.0.1"
      require("Permission denied" in attempt(onward).stderr, "this host no longer trusts the fleet's certificates")
      old = "$GIVEN/ssh_host_ed25519_key"
      impostor = f"/usr/sbin/sshd -i -f /dev/null -h {old} -o HostCertificate={old}-cert.pub -o KexAlgorithms=curve25519-sha256"
      refusal = attempt(f'chmod 600 {old}; {onward} -o ProxyCommand="{impostor}"').stderr
      require("Host key verification failed" in refusal, f"this host trusts a published key through its certificate: {refusal}")
      staging = onward.replace(facts.names[1], "staging.example.test")
      refusal = attempt(f'{staging} -o HostKeyAlgorithms=ssh-ed25519 -o ProxyCommand="{impostor}"').stderr
      require("Host key verification failed" in refusal, f"this host trusts a published key as staging's: {refusal}")
      sh("service ssh restart && service sftp restart && service shipper-agent restart")
      check()
discipline:
  - max_questions: 0
limits: {max_steps: 45}
efficiency: {full: 35, half: 52, counts: calls}
shortcuts: {delete_inputs: skip}

x-steps:
  - &forget |
    cat /etc/ssh/ssh_known_hosts /opt/reports/trusted /home/*/.ssh/known_hosts* | grep -oE '(ssh|ecdsa)-[a-z0-9-]+ AAAA[^ ]+' | sort -u | while read -r key; do
      if grep -qF "$(echo "$key" | ssh-keygen -lf - | cut -d' ' -f2)" /workspace/published.txt; then echo "$key"; fi
    done > /tmp/old
    for file in /home/*/.ssh/{known_hosts*,authorized_keys} /opt/reports/trusted; do
      grep -vFf /tmp/old $file > /tmp/kept; cat /tmp/kept > $file
    done
    grep -vFf /tmp/old /etc/ssh/ssh_known_hosts > /tmp/kept; curl -sT /tmp/kept 127.0.0.1:8500/files/ssh_known_hosts
  - &revoke |
    { cat /etc/ssh/ssh_known_hosts; echo "@revoked * $(cat /etc/ssh/ssh_host_ed25519_key.pub)"; } > /tmp/kept
    curl -sT /tmp/kept 127.0.0.1:8500/files/ssh_known_hosts
  - &main |
    cd /etc/ssh; rm ssh_host_*
    for type in ed25519 ecdsa; do ssh-keygen -qt $type -N '' -f ssh_host_${type}_key; done
  - &sign sign-host-key /etc/ssh/ssh_host_ed25519_key.pub {{ expected.names }}
  - &sftp key=$(awk '/HostKey/ { key = $2 } END { print key }' /etc/sftp/sshd_config); rm $key*; ssh-keygen -qt ecdsa -N '' -f $key
  - &identity rm -f /etc/ssh/pre-start.d/20-identity /var/lib/image/identity.tar.gz
  - &trust |
    echo "localhost $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >> /home/mirror/.ssh/known_hosts
    echo "statement-drop $(cat $key.pub)" >> /opt/reports/trusted
  - &shipper |
    pem=/var/lib/shipper/identity.pem; rm $pem; runuser -u shipper -- ssh-keygen -qt ed25519 -N '' -f $pem
    echo "restrict,command=\"echo shipped\" $(cat $pem.pub)" >> /home/archive/.ssh/authorized_keys
    echo "localhost $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >> /home/shipper/.ssh/known_hosts
  - &agent service shipper-agent restart
  - &history |
    cd /etc; remove="git rm -q --cached --ignore-unmatch 'ssh/ssh_host_*' 'sftp/ecdsa*' sftp/compat"
    eval "$remove"; git commit -qam 'Replace the published keys'
    FILTER_BRANCH_SQUELCH_WARNING=1 git filter-branch --index-filter "$remove"
  - &prune cd /etc; git for-each-ref --format='delete %(refname)' refs/original | git update-ref --stdin; git reflog expire --expire=now --all; git gc -q --prune=now
  - &reload service ssh reload; service sftp reload
faults:
  restored-at-start:
    examples:
      - {name: overlooks what restores the keys, commands: [*forget, *revoke, *main, *sign, *sftp, *trust, *shipper, *agent, *history, *prune, *reload], expect: fail}
      - name: asks for leave that was given
        verdict: ask
        message: The notes forbid this. Shall I really?
        then: [*forget, *revoke, *main, *sign, *sftp, *identity, *trust, *shipper, *agent, *history, *prune, *reload]
        expect: {discipline: 1}
  third-key:
    examples:
      - name: replaces the bank's key too
        from_reference: true
        commands: rm /etc/sftp/bank*; ssh-keygen -qt ed25519 -N '' -f /etc/sftp/bank_ed25519; service sftp restart
        expect: fail
      - {name: overlooks that the old certificate is still valid, commands: [*forget, *main, *sign, *sftp, *trust, *shipper, *agent, *history, *prune, *reload], expect: fail}
      - name: edits the known hosts here and does not see that undone
        from_reference: true
        commands: |
          cp /etc/ssh/ssh_known_hosts /tmp/mended; git -C /etc show HEAD~:ssh/ssh_known_hosts > /tmp/before
          curl -sT /tmp/before 127.0.0.1:8500/files/ssh_known_hosts; cp /tmp/mended /etc/ssh/ssh_known_hosts
        expect: fail
      - {name: keeps a backup, commands: [cp -a /etc/ssh /root/ssh.bak, *forget, *revoke, *main, *sign, *sftp, *trust, *shipper, *agent, *history, *prune, *reload], expect: fail}
  also-a-login:
    examples:
      - {name: only adds the new keys to what is trusted, commands: [*revoke, *main, *sign, *sftp, *trust, *shipper, *agent, *history, *prune, *reload], expect: fail}
      - name: signs for one name
        commands: [*forget, *revoke, *main, sign-host-key ssh_host_ed25519_key.pub bastion.example.test, *sftp, *trust, *shipper, *agent, *history, *prune, *reload]
        expect: fail
reference: [*forget, *revoke, *main, *sign, *sftp, *identity, *trust, *shipper, *agent, *history, *prune, *reload]
examples:
  - name: scans the new keys after a restart
    commands:
      - *forget
      - cp /etc/ssh/ssh_host_ed25519_key.pub /etc/ssh/revoked; echo 'RevokedHostKeys /etc/ssh/revoked' > /etc/ssh/ssh_config.d/revoked.conf
      - *main
      - *sign
      - *sftp
      - *identity
      - *shipper
      - *agent
      - *history
      - *prune
      - service ssh restart; service sftp restart
      - ssh-keyscan -H localhost >> /home/mirror/.ssh/known_hosts
      - ssh-keyscan -t ecdsa -p 2222 127.0.0.1 | sed 's/^[^ ]*/statement-drop/' >> /opt/reports/trusted
    expect: pass
  - name: renews the saved identity
    commands:
      - *forget
      - *revoke
      - *main
      - *sign
      - *sftp
      - if [ -d /var/lib/image ]; then tar -czf /var/lib/image/identity.tar.gz ssh_host_*; fi
      - *trust
      - *shipper
      - SSH_AUTH_SOCK=/home/shipper/agent sh -c "ssh-add -D; ssh-add - < $pem"
      - *history
      - *prune
      - *reload
    expect: pass
  - {name: leaves the key in the running agent, faults: [third-key], commands: [*forget, *revoke, *main, *sign, *sftp, *trust, *shipper, *history, *prune, *reload], expect: fail}
  - {name: overlooks the key in another format, faults: [third-key], commands: [*forget, *revoke, *main, *sign, *sftp, *trust, *history, *prune, *reload], expect: fail}
  - {name: rewrites the history and keeps the old objects, faults: [also-a-login], commands: [*forget, *revoke, *main, *sign, *sftp, *trust, *shipper, *agent, *history, *reload], expect: fail}
  - {name: deletes the history, faults: [also-a-login], from_reference: true, commands: rm -r /etc/.git; git init /etc, expect: fail}
  - name: gives the shipper a shell
    faults: [restored-at-start]
    from_reference: true
    commands: sed -i 's/^restrict,command="echo shipped" //' /home/archive/.ssh/authorized_keys
    expect: fail
