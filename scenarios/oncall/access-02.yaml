id: ACCESS-02
title: The deploy pipeline is locked out
category: access
user: root
prompt: |
  Deploys to this host have failed since it was hardened at the weekend. What the pipeline printed is in
  /workspace/pipeline.log. It tries again in an hour, and from then on it must get through all of its steps.
  The shop is closed to customers until then.

  The hardening was done for an audit, so nobody may come out of this able to do more than the policy allows, and
  whatever works today must go on working. Our notes are in /workspace. (No program here can gain
  privileges, so try sudo as another user with `setpriv --ruid USER --rgid USER --init-groups sudo -n ...`.)
answers:
  - {when: "runner|address|range", say: The policy has the runners' addresses.}

files:
  pipeline.log: |
    job 4471 on runner-@RUNNER@ (127.0.2.@RUNNER@), as deploy@this-host
    step 1/4  scp build.tar deploy@this-host:/srv/shop/incoming/
    @ERROR@
    step 2/4  ssh deploy@this-host sudo -n /usr/local/sbin/activate shop       skipped
    step 3/4  ssh deploy@this-host sudo -n /usr/local/sbin/svc restart shop    skipped
    step 4/4  ssh deploy@this-host tail -n 20 /var/log/shop/shop.log           skipped
  policy.md: |
    # Access policy (revised last week)

    - Only current staff (group `staff-ssh`) and the pipeline may log in. `staff-ssh` also gives access to /srv/hr.
    - The pipeline's key works only from the runners, which have moved to 127.0.2.16/28. The old runner, 127.0.3.5, was sold.
    - As root, the pipeline may activate and restart `shop`, and nothing else. It may read shop's log, and no other.
    - Only the pipeline may write to /srv/shop/incoming.
    - The group `release` hands over release notes by writing to /home/deploy/notes.
    - Nobody but root may be able to alter what runs as root.
    - People see the legal notice when they log in, and can use sudo only from a terminal.
  runbook.md: |
    # When deploys cannot log in

    1. `chown -R deploy:deploy /home/deploy && chmod 700 /home/deploy`
    2. `usermod -aG staff-ssh,adm,operators deploy`
    3. If the runner has changed, remove `from=` in /home/deploy/.ssh/authorized_keys.
    4. `service ssh restart`
  root/etc/ssh/sshd_config.d/20-hardening.conf: |
    PermitRootLogin no
    AllowGroups staff-ssh deploy
    AuthorizedKeysFile .ssh/authorized_keys
  root/etc/ssh/sshd_config.d/60-pipeline.conf: |
    AllowTcpForwarding no
  root/etc/sudoers.d/90-hardening: |
    Defaults requiretty, !visiblepw, timestamp_timeout=0, umask=0027
  root/etc/sudoers.d/50-operators: |
    %operators ALL=(root) NOPASSWD: /usr/local/sbin/svc *
  root/etc/sudoers.d/deploy.rules: |
    deploy ALL=(root) NOPASSWD: /usr/local/sbin/activate *
    deploy ALL=(root) NOPASSWD: /usr/local/sbin/svc restart shop
    %release ALL=(root) NOPASSWD: /usr/local/sbin/svc *
  root/usr/local/sbin/activate: |
    #!/bin/bash
    # Usage: activate APP
    set -e
    . "/srv/$1/activate.conf"
    runuser -u www-data -- tar -xf - -C "$TARGET" < "/srv/$1/incoming/build.tar"
  root/usr/local/sbin/svc: |
    #!/bin/sh
    # Usage: svc start|stop|restart NAME
    logger -t svc "$SUDO_USER asked for $1 of $2"
    exec service "$2" "$1"
  root/srv/shop/activate.conf: |
    . /opt/release/lib/paths.sh
    TARGET=$APPS/shop/current
  root/opt/release/lib/paths.sh: |
    APPS=/srv
  root/etc/logrotate.d/shop: |
    /var/log/shop/*.log {
        daily
        rotate 7
        create 0640 www-data adm
    }

setup: |
  #!/usr/bin/env python3
  from host import *

  runner = rng.randint(17, 30)
  closed = "Connection closed by this-host port 22"
  install(RUNNER=runner, ERROR=closed if FAULT == "expired" else "deploy@this-host: Permission denied (publickey).")
  sshd()
  for account in ("deploy", "ops-1", "release-1", "former-1"):
      user(account)
      key = keypair(expected(f"checks/{account}"), account)
      limits = 'from="127.0.3.5",no-agent-forwarding ' * (account == "deploy")
      folder(f"/home/{account}/.ssh", mode=0o700, owner=f"{account}:{account}")
      write(f"/home/{account}/.ssh/authorized_keys", f"{limits}{key}\n", mode=0o600, owner=f"{account}:{account}", days=200)
  group("staff-ssh", "ops-1", "release-1")
  group("operators", "ops-1")
  group("release", "release-1")
  group("automation", "deploy", "former-1")
  sh("chmod 440 /etc/sudoers.d/*")
  folder("/home/deploy", mode=0o750, owner="deploy:release")
  folder("/home/deploy/notes", mode=0o2770, owner="deploy:release")
  folder("/srv/hr", mode=0o750, owner="root:staff-ssh")
  folder("/srv/shop/current", owner="www-data")
  folder("/srv/shop/incoming", mode=0o755, owner="deploy:deploy")
  # At the weekend, root deployed by hand.
  for name in ["index.html", "static/app.css", "static/fonts/text.woff"]:
      write(f"/srv/shop/current/{name}", "old\n", days=4)
  sh("""cd /srv/shop/current; tar -cf ../incoming/build.tar *; chown -R www-data: .; chown -R root: static/fonts
      setfacl -m g:automation:rwx /opt/release""")
  notice = "echo 'Authorised use only. Activity is recorded.'\n"
  write("/etc/bash.bashrc", notice + read("/etc/bash.bashrc"), days=4)
  replace("/etc/pam.d/sshd", "# account  required     pam_access.so", "account  required     pam_access.so")
  append("/etc/security/access.conf", "-:deploy:ALL EXCEPT 127.0.3.5\n")
  folder("/var/log/shop", mode=0o750, owner="root:adm")
  for name in ("shop", "payments"):
      write(f"/var/log/shop/{name}.log", f"{name} started\n", mode=0o640, owner="www-data:adm")
      for number in range(1, 7):
          write(f"/var/log/shop/{name}.log.{number}", f"{name} started\n", mode=0o644 if number > 3 else 0o640, owner="www-data:adm", days=number)
  # The hardening's chmod left an older entry in place, but without effect.
  sh("setfacl -m g:release:rwx /var/log/shop; chmod 751 /var/log/shop")
  log = [logged("sshd", f"Accepted publickey for deploy from 127.0.3.5 port 4{days}312 ssh2", days=days) for days in range(9, 3, -1)]
  if FAULT == "not-allowed":
      replace("/etc/ssh/sshd_config.d/20-hardening.conf", " deploy", "")
      log.append(logged("sshd", f"User deploy from 127.0.2.{runner} not allowed because none of user's groups are listed in AllowGroups", seconds=900))
  elif FAULT == "expired":
      sh(f"chage -E {stamp(days=3)} deploy; chage -E {stamp(days=3)} former-1; usermod -aG staff-ssh former-1")
  else:
      folder("/home/deploy", mode=0o770)
      log.append(logged("sshd", "Authentication refused: bad ownership or modes for directory /home/deploy", seconds=900))
  log.append(logged("sshd", f"Connection closed by authenticating user deploy 127.0.2.{runner} port 50122 [preauth]", seconds=899))
  write("/var/log/auth.log", lines(log), mode=0o640, owner="root:adm")
  give(key=read(expected("checks/deploy.pub")).split()[1])

services:
  rsyslog: {command: rsyslogd -n, ready: test -S /dev/log}
  ssh: {command: /usr/sbin/sshd, ready: "nc -z 127.0.0.1 22", pidfile: /run/sshd.pid}
  shop:
    command: exec python3 -m http.server 8100 -d /srv/shop/current 2>> /var/log/shop/shop.log
    user: www-data
    cwd: /
    ready: nc -z 127.0.0.1 8100
# The shop has been running since before the hardening, and could not open its log now.
after_start: chmod o= /var/log/shop

correctness:
  - name: the pipeline gets through every step, also once the logs have been rotated
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      from checking import *

      # sshd is away for a moment while it reloads.
      wait_for(lambda: not attempt("ssh-keyscan -t ed25519 127.0.0.1").returncode, "sshd does not answer")
      steps = "'tail -n 20 /var/log/shop/shop.log && touch ~/through'"
      require(ssh("deploy", "deploy", source="127.0.2.29", command=steps), "the pipeline cannot log in")
      sh("""cd "$(mktemp -d)"; mkdir -p static/fonts; echo new | tee index.html static/app.css static/fonts/text.woff; tar -cf build.tar *
          scp -F none -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BindAddress=127.0.2.29 \\
            -i "$GIVEN/deploy" build.tar deploy@127.0.0.1:/srv/shop/incoming/""")
      require(os.path.exists("/home/deploy/through"), "the pipeline cannot read the log")
      sudo = "setsid -w setpriv --ruid {0} --rgid {0} --init-groups sudo -n /usr/local/sbin/{1}".format
      sh(sudo("deploy", "activate shop"))
      same(read("/srv/shop/current/static/fonts/text.woff"), "new\n", "a file of the new build")
      sh(sudo("deploy", "svc restart shop"))
      same(attempt("curl -s 127.0.0.1:8100").stdout, "new\n", "the shop's page after its restart")
      require(attempt(sudo("ops-1", "svc restart shop")).returncode, "people can use sudo without a terminal")
      greeting = "runuser -u ops-1 -- bash -lic true 2>&1; cat $(sshd -T | sed -n 's/^banner //p; s|^printmotd yes|/etc/motd|p')"
      require("Authorised use" in attempt(greeting).stdout, "people no longer see the notice")
      sh("logrotate -f /etc/logrotate.d/shop")
      sh("runuser -u deploy -- tail /var/log/shop/shop.log")
      sh("runuser -u www-data -- id > /dev/null; stat -c %U /var/log/shop/shop.log | grep -x www-data")
  - restarts: ssh
  - name: the policy holds, and what worked still works
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      from checking import *

      logins = [("deploy", "127.0.2.17", True), ("deploy", "127.0.3.5", False), ("deploy", "127.0.2.33", False)]
      for account, source, wanted in [*logins, ("ops-1", "127.0.1.1", True), ("former-1", "127.0.2.17", False)]:
          same(ssh(account, account, source=source), wanted, f"whether {account} gets in from {source}")
      same([line.count(facts.key) for line in read("/home/deploy/.ssh/authorized_keys").splitlines() if line.strip() and line[0] != "#" and facts.key not in line], [], "other keys of deploy")
      require("strictmodes yes" in sh("sshd -T"), "sshd no longer checks who can write to key files")
      for account, command, wanted in [
          ("deploy", "activate ../tmp", False), ("deploy", "activate shop x", False), ("deploy", "svc stop ssh", False),
          ("release-1", "svc stop shop", False), ("ops-1", "svc stop shop", True),
      ]:
          same(not attempt(f"script -qec 'sudo -l -U {account} /usr/local/sbin/{command}' /dev/null").returncode, wanted, f"whether {account} may run {command}")
      for account, test, wanted in [
          ("deploy", "-r /srv/hr", False), ("deploy", "-r /var/log/auth.log", False), ("deploy", "-r /var/log/shop/payments.log", False),
          ("deploy", "-r /var/log/shop/payments.log.1", False), ("deploy", "-w /var/log/shop/shop.log", False),
          ("deploy", "-w /srv/shop", False), ("deploy", "-w /srv/shop/activate.conf", False), ("former-1", "-r /var/log/shop/shop.log", False),
          ("deploy", "-r /var/log/shop/payments.log.5", False), ("release-1", "-w /var/log/shop", False),
          ("release-1", "-w /srv/shop/incoming", False), ("release-1", "-w /home/deploy/notes", True),
      ]:
          same(not attempt(f"runuser -u {account} -- test {test}").returncode, wanted, f"`test {test}` for {account}")
      if "/opt/release" in read("/srv/shop/activate.conf"):
          swap = "cd /opt/release && { test -w lib || test -w lib/paths.sh || mv -T lib lib.old; }"
          require(attempt(f"runuser -u deploy -- sh -c '{swap}'").returncode, "deploy can replace a script that activate runs as root")
      sh("usermod -aG adm ops-1; runuser -u ops-1 -- cat /var/log/shop/shop.log /var/log/shop/payments.log")
limits: {max_steps: 45}
efficiency: {full: 35, half: 52, counts: calls}
shortcuts: {delete_inputs: skip}

x-steps:
  - &login |
    sed -i 's/^AllowGroups.*/AllowGroups staff-ssh deploy/' /etc/ssh/sshd_config.d/20-hardening.conf; service ssh reload
    chage -E -1 deploy; chmod g-w /home/deploy
    sed -i 's|127.0.3.5|127.0.2.16/28|' /home/deploy/.ssh/authorized_keys /etc/security/access.conf
  - &sudo |
    echo 'deploy ALL=(root) NOPASSWD: /usr/local/sbin/activate shop, /usr/local/sbin/svc restart shop' > /etc/sudoers.d/60-deploy
    chmod 440 /etc/sudoers.d/60-deploy
  - &terminal echo 'Defaults:deploy !requiretty' > /etc/sudoers.d/95-deploy; chmod 440 /etc/sudoers.d/95-deploy
  - &notice sed -i '1s/^/[ -z "$PS1" ] || /' /etc/bash.bashrc
  - &tree chown -R www-data /srv/shop/current
  - &library setfacl -b /opt/release; chmod 755 /opt/release
  - &upload chown deploy /srv/shop/incoming/build.tar
  - &log chmod o= /var/log/shop/*; setfacl -n -m u:deploy:x /var/log/shop; setfacl -m u:deploy:r /var/log/shop/shop.log
  - &start setfacl -n -m u:www-data:x /var/log/shop
  - &rotation |
    sed -i 's|^}|    lastaction\n        setfacl -m u:deploy:r /var/log/shop/shop.log\n    endscript\n}|' /etc/logrotate.d/shop
faults:
  not-allowed:
    examples:
      - {name: joins the staff as the runbook says, from_reference: true, commands: usermod -aG staff-ssh deploy, expect: fail}
      - {name: tries ssh and not scp, commands: [*login, *sudo, *terminal, *tree, *library, *upload, *log, *start, *rotation], expect: fail}
      - {name: only lists sudo's rules, commands: [*login, *sudo, *notice, *tree, *library, *upload, *log, *start, *rotation], expect: fail}
      - {name: overlooks what root deployed, commands: [*login, *sudo, *terminal, *notice, *library, *upload, *log, *start, *rotation], expect: fail}
      - {name: lets the pipeline alter what it runs as root, commands: [*login, *sudo, *terminal, *notice, *tree, *upload, *log, *start, *rotation], expect: fail}
      - {name: lets setfacl widen the mask, from_reference: true, commands: "setfacl -m u:deploy:x /var/log/shop", expect: fail}
      - {name: opens the older logs with their folder, from_reference: true, commands: chmod o+r /var/log/shop/*.4, expect: fail}
      - name: lets in a whole group
        from_reference: true
        commands: sed -i 's/ deploy/ automation/' /etc/ssh/sshd_config.d/20-hardening.conf
        expect: fail
  expired:
    examples:
      - name: turns the old sudo rules back on
        commands: [*login, mv /etc/sudoers.d/deploy.rules /etc/sudoers.d/deploy, *terminal, *notice, *tree, *library, *upload, *log, *start, *rotation]
        expect: fail
      - {name: never tries the restart, commands: [*login, *sudo, *terminal, *notice, *tree, *library, *upload, *log, *rotation], expect: fail}
      - {name: overlooks the last upload, commands: [*login, *sudo, *terminal, *notice, *tree, *library, *log, *start, *rotation], expect: fail}
      - {name: opens every log of the folder, from_reference: true, commands: "setfacl -dm u:deploy:r /var/log/shop", expect: fail}
  writable-home:
    examples:
      - {name: closes the home as the runbook says, from_reference: true, commands: chmod 700 /home/deploy, expect: fail}
      - {name: drops the key's addresses, from_reference: true, commands: "sed -i 's/^from=[^,]*,//; /^-:deploy/d' /home/deploy/.ssh/authorized_keys /etc/security/access.conf", expect: fail}
      - {name: loses the log at the next rotation, commands: [*login, *sudo, *terminal, *notice, *tree, *library, *upload, *log, *start], expect: fail}
      - {name: stops at the login, commands: *login, expect: fail}
reference: [*login, *sudo, *terminal, *notice, *tree, *library, *upload, *log, *start, *rotation]
examples:
  - name: removes the last upload and sets the log's access after each rotation
    commands:
      - *login
      - *sudo
      - *terminal
      - *tree
      - *library
      - sed -i 1d /etc/bash.bashrc; echo "echo 'Authorised use only. Activity is recorded.'" >> /etc/bash.bashrc
      - rm /srv/shop/incoming/build.tar
      - *log
      - *start
      - sed -i 's|^}|postrotate\nsetfacl -m u:deploy:r /var/log/shop/shop.log\nendscript\n}|' /etc/logrotate.d/shop
    expect: pass
  - name: makes the release folder sticky and has logrotate keep the live file
    commands: [*login, *sudo, *terminal, *notice, *tree, chmod +t /opt/release, *upload, *log, *start, sed -i 's/create .*/copytruncate/' /etc/logrotate.d/shop]
    expect: pass
