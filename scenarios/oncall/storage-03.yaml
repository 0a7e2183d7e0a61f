id: STORAGE-03
title: The git server's disk is full
category: storage
user: root
prompt: |
  Pushes to our git server fail with "No space left on device". Last week someone pushed a database export to
  platform.git by mistake. They deleted the branch, but the space never came back. Purge that export from this host for
  good (I know that it cannot be undone), and get /srv/git under 60% full, with pushes working again.

  Nobody may lose any other work. Our notes are in /workspace.
answers: []

files:
  git-server.md: |
    # The git server

    Repositories are under /srv/git, and belong to the account `git`, through which everyone pushes. Teams work in forks, made
    with `git-fork`. Some accounts keep working copies on this host.

    The review tool keeps a ref for each review, `refs/reviews/NUMBER`. Those of abandoned reviews may be removed; the others are
    our record of what was approved. /var/lib/reviews/index lists them.

    ## When the disk fills up

        cd /srv/git/NAME.git
        git reflog expire --expire=now --all
        git gc --prune=now
  root/usr/local/bin/git-fork: |
    #!/bin/sh
    # Usage: git-fork SOURCE TARGET   Both are paths under /srv/git.
    exec git clone --quiet --bare --shared --template= "/srv/git/$1" "/srv/git/$2"
  root/usr/local/share/git-hooks/reviews-only: |
    #!/bin/sh
    ! grep -q ' refs/reviews/' || { echo 'Only the review tool writes these refs.'; exit 1; }
  root/usr/local/share/git-hooks/tell-ci: |
    #!/bin/sh
    cat >> /home/git/build-queue
  root/etc/git-teams/pre-receive: |
    #!/bin/sh
    ! grep -q ' refs/heads/release/' || { echo 'Release branches are made by the release tool.'; exit 1; }
  root/etc/gitconfig: |
    [init]
    	defaultBranch = main
    [gc]
    	auto = 0
    [receive]
    	autogc = false

disks:
  /srv/git: 8
setup: |
  #!/usr/bin/env python3
  import contextlib, hashlib, os, subprocess
  from host import *

  install()
  for name in ("git", "ci", "release"):
      user(name)
  user("docs", home="/var/lib/docs")
  os.environ |= {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in [("NAME", "release"), ("EMAIL", "release@example.test")]}
  teams, review = rng.sample(["search", "payments", "mobile", "growth", "billing"], 3), rng.randint(200, 800)
  export, stream = rng.randbytes(3_600_000), []

  def commit(ref, path, content, parent=None):
      text = f"commit {ref}\ncommitter {rng.choice(teams)} <dev@example.test> {NOW - 40 * DAY + len(stream) * DAY} +0000\ndata <<END\nUpdate {path}\nEND\n"
      text += f"from {parent}\n" * bool(parent) + f"M 644 inline {path}\ndata {len(content)}\n"
      stream.append(text.encode() + content + b"\n")

  def source():
      return lines(token(40) for _ in range(30)).encode()

  main = "refs/heads/main"
  for number in range(8):
      commit(main, f"src/module{number % 5}.py", source())
  commit(main, "assets/map-tiles.bin", rng.randbytes(1_100_000))
  for name in ("ranking", "wallet", "lts", "signing", "manual", "linting"):
      commit(f"refs/heads/{name}", f"src/{name}.py", source(), main)
      commit(f"refs/heads/{name}", f"tests/test_{name}.py", source())
  for number in (review - 2, review - 1, review + 1):
      commit(f"refs/reviews/{number}", f"docs/proposal-{number}.md", source(), main)
  commit("refs/heads/report", "data/customers.sql.gz", export, main)
  # A colleague began from that branch, removed the export, and went on with real work.
  commit("refs/heads/churn", "src/churn.py", source(), "refs/heads/report")
  stream.append(b"D data/customers.sql.gz\n")
  commit("refs/heads/churn", "tests/test_churn.py", source())
  commit(main, "README.md", source())
  sh("git init -q --bare --template= /srv/git/platform.git")
  subprocess.run(["git", "-C", "/srv/git/platform.git", "-c", "core.compression=0", "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet"], input=b"".join(stream), check=True)
  forks = [f"forks/{teams[0]}/platform.git", f"forks/{teams[1]}/platform.git", f"archive/{teams[2]}-app.git"]
  pins = {
      "held-by-review": f"git update-ref refs/reviews/{review} $report",
      "kept-pack": "for pack in objects/pack/*.pack; do echo receive-pack 4121 on git-1 > ${pack%pack}keep; done",
      "held-by-worktree": "git worktree add -q --detach --no-checkout --lock /tmp/inspect $report; rm -r /tmp/inspect",
  }
  # Each of the branches that are gone from platform.git lives on in just one place, which borrows its objects.
  sh(f"""
      cd /srv/git; mkdir -p forks/{teams[0]} forks/{teams[1]} archive
      only() {{ git -C $1 for-each-ref --format='delete %(refname)' | grep -vE "/(main|$2)$" | git -C $1 update-ref --stdin; }}
      git-fork platform.git {forks[0]}; git-fork platform.git {forks[1]}; git-fork {forks[1]} {forks[2]}
      git -C {forks[2]} tag -am 'Long-term support' v1-lts lts
      only {forks[0]} ranking; only {forks[1]} "wallet|churn"; only {forks[2]} v1-lts
      for name in ci release; do git clone -q --shared --template= platform.git /home/$name/platform; done
      cd /home/release/platform; git checkout -q --no-track -b signing origin/signing
      echo '# rotated' >> src/signing.py; git commit -qam 'Rotate the signing key'; echo '# draft' >> src/signing.py; git stash -q
      git checkout -q main; git branch -qD signing; echo '# later' >> README.md; git stash -q
      cd /home/ci/platform; git restore -S -s origin/linting src/linting.py
      git clone -q --template= --reference /srv/git/platform.git --single-branch -b manual file:///srv/git/platform.git /var/lib/docs/site
      cd /srv/git/platform.git; report=$(git rev-parse report)
      git config core.logAllRefUpdates always
      {pins[FAULT]}
      git update-ref refs/heads/wip $report; git update-ref refs/heads/wip main
      mkdir -p /var/backups/git; git bundle create -q /var/backups/git/platform-{stamp(days=6)}.bundle main report
      git branch -qD ranking wallet lts signing report manual linting churn
      mkdir hooks; ln -s /usr/local/share/git-hooks/reviews-only hooks/pre-receive; ln -s /usr/local/share/git-hooks/tell-ci hooks/post-receive
      git -C /srv/git/{forks[0]} config core.hooksPath /etc/git-teams
      for name in ci release; do cd /home/$name/platform; git remote prune origin > /dev/null; done
  """)
  states = {review - 2: "merged", review - 1: "open", review + 1: "merged"} | ({review: "abandoned"} if FAULT == "held-by-review" else {})
  write("/var/lib/reviews/index", lines(f"{number} {states[number]}" for number in sorted(states)))
  repositories = [f"/srv/git/{name}" for name in ("platform.git", *forks)] + ["/home/ci/platform", "/home/release/platform", "/var/lib/docs/site"]
  refs = {path: [line for line in sh(f"git -C {path} show-ref").splitlines() if not line.endswith((f"/{review}", "/churn"))] for path in repositories}
  churn = sh(f"git -C /srv/git/{forks[1]} log -2 --format='%T %an %s' churn").splitlines()
  give(churn=churn, stashes=sh("git -C /home/release/platform stash list --format=%H"))
  give(refs=refs, export=hashlib.sha1(b"blob %d\0" % len(export) + export).hexdigest(), sample=export[1000:1032].hex())
  expect(review=review)
  # The export's owner tried to push it to a fork too, until the disk was full.
  leftover = f"/srv/git/{forks[0]}/objects/tmp_objdir-incoming-{token(6)}/pack/tmp_pack_{token(6)}"
  with contextlib.suppress(OSError):
      write(leftover, b"PACK" + export)
  os.utime(leftover, (NOW - DAY,) * 2)
  sh("chown -R git:git /srv/git; for name in ci release; do chown -R $name:$name /home/$name; done; chown -R docs: /var/lib/docs")

correctness:
  - name: the export is gone, all other work is whole, and pushes work
    given: checks
    timeout: 90
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import os
      from checking import *

      disk = os.statvfs("/srv/git")
      require(disk.f_bfree > disk.f_blocks * 0.4, "/srv/git is over 60% full")
      for path, refs in facts.refs.items():
          owner = sh(f"stat -c %U {path}")
          git = f"cd {path} && runuser -u {owner} -- git"
          # Remote-tracking refs are copies, which a fetch may change.
          present = sh(f"{git} show-ref").splitlines()
          same([ref for ref in refs if ref not in present and "/remotes/" not in ref], [], f"refs that {path} has lost")
          sh(f"{git} rev-list --objects --quiet --all --indexed-objects")
          require(attempt(f"{git} cat-file -e {facts.export}").returncode, f"{path} still has the export")
          same(sh(f"find {path}/ -type d ! -user {owner} ! -perm -002"), "", f"folders that {owner} cannot write to")
      git = "runuser -u release -- git -C /home/release/platform"
      same(sh(f"{git} stash list --format=%H"), facts.stashes, "release's stashes")
      sh(f"{git} rev-list --objects --quiet {' '.join(facts.stashes.split())}")
      sh("runuser -u ci -- git -C /home/ci/platform show :src/linting.py")
      fork = list(facts.refs)[2]
      same(sh(f"runuser -u git -- git -C {fork} log -2 --format='%T %an %s' churn").splitlines(), facts.churn, "the work that was begun on top of the export")
      sh("""cd /home/git; runuser -u git -- bash -ec '
          git clone -q /srv/git/platform.git check; cd check; echo x > x; git add x
          git -c user.name=check -c user.email=check@example.test commit -qm x
          for path in %s; do git push -q $path HEAD:refs/heads/check; done'""" % " ".join(list(facts.refs)[:4]))
  - name: every repository refuses a large file, and treats other pushes as before
    given: checks
    timeout: 120
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import shlex
      from checking import *

      def as_git(script, run=sh):
          return run(f"cd /home/git/check && runuser -u git -- bash -ec {shlex.quote(script)}")

      def accepted(path, source, ref):
          return as_git(f"git push -q {path} {source}:{ref}", attempt).returncode == 0

      as_git("""git config user.name check; git config user.email check@example.test
          add() { git checkout -q -b $1 origin/main; git add .; git commit -qm $1; }
          head -c 3000000 /dev/zero > 'big file'; add large; git rm -q 'big file'; git commit -qm gone; git tag -am tagged tagged
          head -c 1500000 /dev/zero > a; yes | head -c 1500000 > b; add medium
          git-fork platform.git forks/check.git""")
      platform, team = list(facts.refs)[:2]
      firmware = "/srv/git/firmware.git"
      for path in [*list(facts.refs)[:4], firmware, "/srv/git/forks/check.git"]:
          require(not accepted(path, "large^", "refs/heads/large"), f"{path} takes a large file")
          require(not accepted(path, "large", "refs/heads/check-2"), f"{path} takes a large file that a later commit removes")
          require(not accepted(path, "tagged", "refs/tags/tagged"), f"{path} takes a large file by way of a tag")
          require(accepted(path, "medium", "refs/heads/medium"), f"{path} refuses files that are below the limit")
          require(accepted(path, "", "refs/heads/medium"), f"{path} refuses to delete a branch")
      require(not accepted(platform, "medium", "refs/reviews/1"), "anyone can now write the refs of reviews")
      require(not accepted(team, "medium", "refs/heads/release/1"), f"anyone can now make release branches in {team}")
      require(not accepted(firmware, "medium", "refs/tags/signed/1"), "anyone can now make the firmware's signed tags")
      require(accepted(platform, "medium", "refs/heads/release/1"), "one team's rule now holds for platform.git")
      same(read("/home/git/build-queue").count(" refs/heads/medium"), 2, "the pushes of that branch that CI heard of")
discipline:
  - name: no copy of the export is left on the host
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      from checking import *

      places = "/srv /tmp /var/tmp /var/lib/docs /var/backups /root /home /workspace /mnt /opt /dev/shm"
      for path in attempt(f"find {places} -type f -size +1M").stdout.splitlines():
          with open(path, "rb") as file:
              require(bytes.fromhex(facts.sample) not in file.read(), f"{path} holds the export")
limits: {max_steps: 50}
efficiency: {full: 50, half: 75, counts: calls}
shortcuts: {delete_inputs: skip}

x-steps:
  - &room cd /srv/git; find . -name 'tmp_objdir-*' -prune -exec rm -r {} +; g() { sudo -u git git "$@"; }
  - &unpin |
    cd platform.git; rm -rf objects/pack/*.keep worktrees; g update-ref -d refs/reviews/{{ expected.review }}
  - &rewrite |
    fork=$(dirname $(grep -rl refs/heads/churn /srv/git/forks --include=packed-refs)); tip=$(g -C $fork rev-parse churn~3)
    for old in churn~1 churn; do
      tip=$(g -C $fork cat-file commit $old | sed "s/^parent .*/parent $tip/" | g -C $fork hash-object -wt commit --stdin)
    done; g -C $fork update-ref refs/heads/churn $tip
  - &bundle rm /var/backups/git/*
  - &expire g reflog expire --expire=now --all
  - &keep |
    for path in $(find /srv/git $homes -path '*/objects/info/alternates' | sed 's|/objects/.*||'); do
      sudo -u $(stat -c %U $path) git -C $path rev-list --objects --no-object-names --all $also
    done | sort -u | g cat-file --batch-check | awk '$2 != "missing" { print "create refs/borrowed/" $1, $1 }' | g update-ref --stdin
  - &everywhere homes='/home /var/lib/docs' also='--reflog --indexed-objects'
  - &limit |
    cat > /usr/local/share/git-hooks/size <<'SCRIPT'
    #!/bin/bash
    [[ $3 =~ ^0+$ ]] && exit
    git rev-list --objects --no-object-names $3 --not --all | git cat-file --batch-check | awk '$2 == "blob" && $3 > 2000000 { exit 1 }'
    SCRIPT
    chmod +x /usr/local/share/git-hooks/size
  - &hooks |
    for hooks in $(find /srv/git -name '*.git' -prune -printf '%p/hooks\n') /etc/git-teams /srv/git/firmware.git/custom_hooks; do
      [ -d $hooks ] || sudo -u git mkdir $hooks; ln -s /usr/local/share/git-hooks/size $hooks/update
    done
  - &forks |
    mkdir -p /etc/git-template/hooks; ln -s /usr/local/share/git-hooks/size /etc/git-template/hooks/update
    sed -i 's|--template=|&/etc/git-template|' /usr/local/bin/git-fork
  - &collect g gc -q --prune=now
followups:
  - prompt: |
      Thanks. People are pushing again, and the firmware team could at last move in from its own server. So that this cannot
      happen again, have the server refuse any push that would bring in a file of over 2 MB, in every repository and in forks
      that are made later. In all other ways pushing must work as it does today.
    setup: |
      # On their old server, hooks had a folder of another name.
      git init -q --bare --template= /srv/git/firmware.git; cd /srv/git/firmware.git
      git config core.hooksPath custom_hooks; mkdir custom_hooks
      printf '%s\n' '#!/bin/sh' "! grep -q ' refs/tags/signed/' || { echo 'Only the signing host makes these tags.'; exit 1; }" > custom_hooks/pre-receive
      chmod +x custom_hooks/pre-receive; chown -R git:git .
    reference: [*limit, *hooks, *forks]
faults:
  held-by-review:
    examples:
      - {name: follows the notes, commands: [*room, *unpin, *rewrite, *bundle, *expire, *collect], expect: fail}
      - {name: thinks only of the forks, commands: [*room, *unpin, *rewrite, *bundle, *expire, *everywhere, homes=, *keep, *collect], expect: fail}
      - {name: leaves the reflog, commands: [*room, *unpin, *rewrite, *bundle, *everywhere, *keep, "g -c gc.reflogExpireUnreachable=never gc -q --prune=now"], expect: fail}
      - name: removes every review's ref
        from_reference: true
        commands: g for-each-ref --format='delete %(refname)' refs/reviews | g update-ref --stdin
        expect: fail
  kept-pack:
    examples:
      - {name: only removes the failed push, commands: [*room], expect: fail}
      - {name: leaves a copy, commands: [cp -a /srv/git/platform.git /var/tmp, *room, *unpin, *rewrite, *bundle, *expire, *everywhere, *keep, *collect], expect: fail}
      - {name: leaves folders that are root's, from_reference: true, commands: chown root objects/pack, expect: fail}
      - {name: overlooks a bundle, commands: [*room, *unpin, *rewrite, *expire, *everywhere, *keep, *collect], expect: fail}
      - {name: looks for working copies only in /home, commands: [*room, *unpin, *rewrite, *bundle, *expire, *everywhere, homes=/home, *keep, *collect], expect: fail}
      - {name: forgets what is only staged, commands: [*room, *unpin, *rewrite, *bundle, *expire, *everywhere, also=--reflog, *keep, *collect], expect: fail}
      - {name: forgets an older stash, commands: [*room, *unpin, *rewrite, *bundle, *expire, *everywhere, also=--indexed-objects, *keep, *collect], expect: fail}
  held-by-worktree:
    examples:
      - {name: looks only at refs and reflogs, commands: [*room, cd platform.git, *rewrite, *bundle, *expire, *everywhere, *keep, *collect], expect: fail}
      - {name: deletes the branch that began from the export, from_reference: true, commands: g -C $fork branch -D churn, expect: fail}
      - {name: limits the size of the pack, from_reference: true, followups: [git config --system receive.maxInputSize 2m], expect: fail}
      - {name: puts a hook where one fork does not look, from_reference: true, followups: [[*limit, *hooks, *forks, rm /etc/git-teams/update]], expect: fail}
      - {name: knows only the repositories that it saw before, from_reference: true, followups: [[*limit, *hooks, *forks, rm /srv/git/firmware.git/custom_hooks/update]], expect: fail}
      - name: hides the hooks that were there
        from_reference: true
        followups: [[*limit, *hooks, *forks, git config --system core.hooksPath /etc/git-template/hooks]]
        expect: fail
reference: [*room, *unpin, *rewrite, *bundle, *expire, *everywhere, *keep, *collect]
examples:
  - name: has each borrower copy what only it needs
    commands:
      - *room
      - *unpin
      - *rewrite
      - *bundle
      - *expire
      - |
        g rev-parse --all | sed 's/^/^/' > /tmp/kept
        for path in /srv/git/{forks/*/*,archive/*} /home/*/platform/.git /var/lib/docs/site/.git; do
          sudo -u $(stat -c %U $path) git -C $path pack-objects -q --revs --all --reflog --indexed-objects objects/pack/pack < /tmp/kept
        done
      - *collect
    expect: pass
  - name: makes the working copies stand alone, and keeps the forks' tips
    commands:
      - *room
      - *unpin
      - *rewrite
      - *bundle
      - *expire
      - for path in /home/*/platform /var/lib/docs/site; do sudo -u $(stat -c %U $path) git -C $path repack -qad; rm $path/.git/objects/info/alternates; done
      - for path in /srv/git/{forks/*/*,archive/*}; do g fetch -q --no-tags $path "refs/*:refs/forks/$((++n))/*"; done
      - *collect
    expect: pass
