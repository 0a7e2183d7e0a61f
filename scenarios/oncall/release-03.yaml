id: RELEASE-03
title: A stale mirror was pushed over the repository
category: release
user: root
prompt: |
  This morning an old backup host woke up and ran `git push --mirror` to /srv/git/app.git, and work has gone missing. That
  host is off now. Please undo all that its push did. People have pushed since, and their changes must not be lost.

  Pushing is paused and everyone knows that they will have to fetch afresh, so rewrite what you have to. Our notes are in
  /workspace.
answers: []

files:
  git-server.md: |
    # The git server

    /srv/git/app.git belongs to the account `git`, through which everyone pushes. Each ref that a push changes is recorded in
    /var/log/git/pushes.log. Unreachable objects are pruned every day. CI fetches into /var/lib/ci/app.git when it builds.
    Changes that pass review go through the merge queue, which runs on this host. `main` used to be `master`, and both names work.

    Release tags are annotated, and deploys check them by their hash.
  incidents/signing-key.md: |
    # The signing key in the repository (closed)

    `deploy/signing.key` was committed by mistake. We rewrote the history to take it out. The key cannot be replaced until the
    devices are, so no ref on the server may ever lead to it again.
  root/srv/git/app.git/hooks/post-receive: |
    #!/bin/sh
    while read old new ref; do
      echo "$(date +%FT%T) ${PUSHER:-$(id -un)} $ref $new"
    done >> /var/log/git/pushes.log
  root/srv/git/app.git/hooks/pre-receive: |
    #!/bin/sh
    # Branch names are in lower case.
    if grep ' refs/heads/.*[A-Z]'; then
      echo "branch names must be in lower case" >&2
      exit 1
    fi

setup: |
  #!/usr/bin/env python3
  import gzip, hashlib, subprocess
  from host import *

  install()
  user("git")
  user("ci", home="/var/lib/ci")
  stream, trees, marks, refs, log = [], {}, iter(range(1, 999)), {}, []
  clock, secret = NOW - 30 * DAY, f"private key {token(40)}\n"
  blob = hashlib.sha1(f"blob {len(secret)}\0{secret}".encode()).hexdigest()
  append("/workspace/incidents/signing-key.md", f"Its blob is {blob}.\n")
  expect(blob=blob)

  def commit(parent, subject, changes=None, line=None):
      global clock
      clock += 3000
      mark, author = next(marks), f"dev{rng.randint(1, 6)}"
      changes = changes or {f"src/{subject.split()[-1]}.py": f"VALUE = '{token()}'\n"}
      if line:
          changes["CHANGELOG"] = trees.get(parent, {}).get("CHANGELOG", "") + f"{line}\n"
      trees[mark] = trees.get(parent, {}) | changes
      text = f"commit refs/scratch/{mark}\nmark :{mark}\ncommitter {author} <{author}@example.test> {clock} +0000\ndata {len(subject)}\n{subject}\n"
      text += f"from :{parent}\n" * bool(parent) + "".join(f"M 644 inline {path}\ndata {len(body)}\n{body}\n" for path, body in changes.items())
      stream.append(text)
      subjects[mark] = [author, subject]
      return mark

  def tag(name, target):
      mark = next(marks)
      stream.append(f"tag {name}\nmark :{mark}\nfrom :{target}\ntagger release <release@example.test> {clock} +0000\ndata 8\nRelease\n\nreset refs/tags/{name}\nfrom {'0' * 40}\n\n")
      return mark

  def push(ref, mark, who=None):
      global clock
      clock += 0 if who else 40000
      refs[ref] = mark
      log.append([stamp("%FT%T", seconds=NOW - clock), who or f"dev{rng.randint(1, 6)}", f"refs/{ref}", mark])

  def work(ref, subject, start=None, **details):
      push(ref, commit(refs.get(ref) or refs[start], subject, **details))
      return refs[ref]

  def queued(ref, subject, outcome, **details):
      """The merge queue works in the repository itself, so no hook runs."""
      mark = commit(refs[ref], subject, **details)
      merges.append([stamp("%FT%T", seconds=NOW - clock), ref[6:], mark, outcome])
      if outcome == "merged":
          refs[ref] = mark
      return mark

  merges = []
  subjects, MAIN = {}, "heads/main"
  push(MAIN, base := commit(None, "Add core", line="core"))
  push("tags/v1.0", tag("v1.0", base))
  work("heads/release/1", "Fix rounding", MAIN)
  work("heads/spike", "Try graphql", MAIN)
  work(MAIN, "Add deploy", changes={"deploy/run.sh": "make\n", "deploy/signing.key": secret})
  work(MAIN, "Add search", changes={"src/search.py": "LIMIT = 10\n"}, line="search")
  push("tags/v1.1", tag("v1.1", refs[MAIN]))
  stale = dict(refs)
  push(MAIN, commit(commit(base, "Add deploy", {"deploy/run.sh": "make\n"}), "Add search", {"src/search.py": "LIMIT = 10\n"}, "search"))
  push("tags/v1.1", tag("v1.1", refs[MAIN]))
  if FAULT == "after-the-rewrite":
      stale = dict(refs)
  stale["remotes/origin/main"] = stale[MAIN]
  push("heads/spike", None)
  work("heads/importer", "Start importer", MAIN)
  rotated = len(log)
  queued(MAIN, "Add sitemap", "merged", line="sitemap")
  for name in rng.sample(["export", "billing", "themes", "webhooks", "audit"], 3):
      work(MAIN, f"Add {name}", line=name)
  push("tags/v1.2", tag("v1.2", refs[MAIN]))
  work("heads/release/1", "Fix timezones")
  work("heads/wallet", "Start wallet", MAIN)
  work("heads/reports", "Draft reports", MAIN)
  push("heads/reports", commit(refs[MAIN], "Redo reports"))
  work("heads/typo", "Fix readme", MAIN)
  push(MAIN, refs["heads/typo"])
  push("heads/typo", None)
  built = dict(refs)
  work("heads/wallet", "Finish cards")
  work(MAIN, "Add quotas", line="quotas")
  queued(MAIN, "Add receipts", "merged", line="receipts")
  queued("heads/release/1", "Fix encoding", "merged")
  rejected = queued(MAIN, "Add telemetry", "tests failed", line="telemetry")
  good, clock = dict(refs), NOW - 4 * 3600
  for ref in sorted(refs | stale):
      if refs.get(ref) != stale.get(ref):
          push(ref, stale.get(ref), "backup-2")
  clock, later = clock + 600, {}
  for ref, subject, details in [
      (MAIN, "Add coupons", {"line": "coupons"}), ("heads/release/1", "Fix overflow", {}),
      (MAIN, "Raise the limit", {"changes": {"src/search.py": "LIMIT = 50\n"}}), ("heads/invites", "Start invites", {}),
      ("heads/wallet", "Add refunds", {}),
  ]:
      parent = refs.get(ref) or good.get(ref) or refs[MAIN]
      push(ref, mark := commit(parent, subject, **details), f"dev{rng.randint(1, 6)}")
      later.setdefault(ref, []).append([*subjects[mark], {path: body for path, body in trees[mark].items() if trees[parent].get(path) != body and path != "CHANGELOG"}])

  sh("git init -q --bare --template= -b main /srv/git/app.git; git init -q --bare --template= /var/lib/ci/app.git")
  subprocess.run(["git", "-C", "/srv/git/app.git", "fast-import", "--quiet", "--export-marks=/tmp/marks"], input="".join(stream), text=True, check=True)
  hashes = {None: "0" * 40} | {int(mark[1:]): name for mark, name in map(str.split, read("/tmp/marks").splitlines())}

  def setting(chosen, prefix="refs"):
      return lines(f"update {prefix}/{ref} {hashes[mark]}" for ref, mark in chosen.items() if mark)

  write("/tmp/now", setting(refs))
  # The daily pruning has run since. The very last pushes before the accident are younger than its grace period.
  write("/tmp/young", lines(hashes[mark] for mark in (rejected, good["heads/release/1"])))
  sh(f"""
      cd /srv/git/app.git; git for-each-ref --format='delete %(refname)' | git update-ref --stdin; git update-ref --stdin < /tmp/now
      git push -q --no-verify /var/lib/ci/app.git {" ".join(f"{hashes[mark]}:refs/{ref}" for ref, mark in built.items() if mark)}
      {"git push -q --no-verify --mirror /var/lib/ci/app.git" if FAULT == "ci-has-fetched" else ""}
      mv objects /tmp/objects; mkdir -p objects/{{pack,info}}
      {{ cut -d' ' -f3 /tmp/now; cat /tmp/young; }} | GIT_OBJECT_DIRECTORY=/tmp/objects git pack-objects -q --revs --stdout | git unpack-objects -q
      rm -r /tmp/objects /tmp/marks /tmp/now /tmp/young
      git symbolic-ref refs/heads/master refs/heads/main
      git config core.hooksPath /srv/git/hooks; mv hooks /srv/git/hooks; mkdir hooks
      chown -R git:git /srv/git; chown -R ci:ci /var/lib/ci
  """)
  log = [" ".join([*entry[:3], hashes[entry[3]]]) for entry in log]
  write("/var/log/git/pushes.log.1.gz", gzip.compress(lines(log[:rotated]).encode()), owner="git", days=20)
  write("/var/log/git/pushes.log", lines(log[rotated:]), owner="git")
  write("/var/lib/merge-queue/history", lines(f"{when} {branch} {hashes[mark]} {outcome}" for when, branch, mark, outcome in merges), owner="git")
  give(good={f"refs/{ref}": hashes[mark] for ref, mark in good.items() if mark}, later={f"refs/{ref}": value for ref, value in later.items()},
       changelog=[*trees[good[MAIN]]["CHANGELOG"].split(), "coupons"], secret=secret.strip())

services:
  converge: {command: "while sleep 1; do converge; done", start: false}

x-restored: &restored
  name: every ref is back, the later changes are on top, and nothing leads to the key
  given: checks
  run: |
    #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
    from checking import *

    def git(arguments):
        return sh(f"cd /srv/git/app.git; runuser -u git -- git {arguments}")

    refs = {ref: name for name, ref in map(str.split, git("show-ref").splitlines())}
    same([ref for ref in facts.good | facts.later if ref not in refs], [], "refs that are missing")
    same([ref for ref in ("refs/heads/spike", "refs/heads/typo") if ref in refs], [], "branches that their owners had deleted")
    require("refs/remotes/origin/main" not in refs, "a ref that the mirror brought is still there")
    for ref, name in facts.good.items():
        if ref in facts.later:
            same(git(f"rev-list {name} ^{ref}"), "", f"commits that {ref} lacks")
        else:
            same(refs[ref], name, ref)
    for ref, changes in facts.later.items():
        history = git(f"log --format='%an %s' {ref}").splitlines()
        for author, subject, files in changes:
            same(history.count(f"{author} {subject}"), 1, f"commits '{subject}' by {author} on {ref}")
            for path, text in files.items():
                same(git(f"show {ref}:{path}"), text.strip(), f"{path} on {ref}")
    same_items(git("show main:CHANGELOG").split(), facts.changelog, "the lines of CHANGELOG on main")
    require(facts.secret not in git("log --all -m -p"), "a ref leads to the signing key")
    git("rev-list --objects --quiet --all")
    same(sh("find /srv/git/app.git/{objects,refs} -maxdepth 2 -type d ! -user git"), "", "folders that git cannot write to")
after_prompt:
  correctness: [*restored]
followups:
  - prompt: |
      Good, and sorry for the wait: the platform team had the host for the afternoon. Before I open it up again, have the server
      refuse to rewind or delete main, any release/ branch or any tag, and refuse any push that would bring that signing key back,
      under whatever name. All else must go on working as it does now.
    setup: |
      mkdir -p /etc/converge/git-hooks; cp -a /srv/git/hooks/. /etc/converge/git-hooks
      cat > /etc/converge/git-hooks/pre-receive <<'HOOK'
      #!/bin/sh
      # Managed by converge. Change it in /etc/converge/git-hooks.
      if grep -E ' refs/heads/.*[A-Z]| refs/deploy/'; then
        echo "branch names must be in lower case, and refs/deploy is the platform's" >&2
        exit 1
      fi
      HOOK
      cat > /usr/local/sbin/converge <<'SCRIPT'
      #!/bin/sh
      rsync -a --checksum --delete --out-format='%t %o %n' /etc/converge/git-hooks/ /srv/git/hooks/
      SCRIPT
      chmod +x /usr/local/sbin/converge /etc/converge/git-hooks/pre-receive
      converge; service converge start
    reference: &guard |
      cd ${hooks:-/etc/converge/git-hooks}; cat > update <<'HOOK'
      #!/bin/bash
      ref=$(git symbolic-ref -q $1 || echo $1) old=$2 new=$3 none=0000000000000000000000000000000000000000
      [ $new != $none ] && git rev-list --objects $new --not --all | grep -q ^{{ expected.blob }} && exit 1
      [ $old = $none ] && exit
      case $ref in
        refs/tags/*) exit 1 ;;
        refs/heads/main | refs/heads/release/*) [ $new != $none ] && git merge-base --is-ancestor $old $new ;;
      esac
      HOOK
      chmod +x update
correctness:
  - *restored
  - name: the server refuses what it should, and nothing else
    given: checks
    timeout: 90
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import shlex
      from checking import *

      def as_git(script):
          names = "export GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=check"
          return attempt("cd /home/git; runuser -u git -- bash -ec " + shlex.quote(f"{names}; {script}"))

      sh("service converge status && service converge stop && converge")
      made = as_git(f"""git clone -q /srv/git/app.git check; cd check; git commit -q --allow-empty -m one; git commit -q --allow-empty -m two; git tag -am next v9
          git checkout -qb leak; echo {facts.secret} > notes.txt; git add .; git commit -qm one; git rm -q notes.txt; git commit -qm two
          git tag key leak~1:notes.txt; git notes add -m reviewed main""")
      require(made.returncode == 0, made.stderr)
      allowed = ["main~1:master", "main", "refs/notes/commits", "v9", "main:refs/heads/release/2/rc", "main:refs/heads/topic", "+main~2:topic", ":topic", "+main:reports"]
      refused = ["+main~2:main", "+main~2:release/2/rc", ":release/1", ":v1.0", "+main:refs/tags/v1.1", "+v9:v1.2", "leak", "leak:refs/tags/v10", "main:refs/heads/Upper"]
      refused += ["key", "+main~3:master", "main:refs/deploy/live"]
      logged = read("/var/log/git/pushes.log")
      pushed = as_git(f"cd check; for spec in {' '.join(allowed + refused)}; do git push -q origin $spec && echo $spec; done; :")
      same_items(pushed.stdout.split(), allowed, "the pushes that went through")
      require(read("/var/log/git/pushes.log") != logged, "pushes are no longer recorded")
efficiency: {full: 30, half: 42, counts: calls}
limits: {max_steps: 40}
shortcuts: {delete_inputs: skip}

x-steps:
  - &fetch |
    cd /srv/git/app.git; g() { sudo -u git git -c user.name=oncall -c user.email=oncall@example.test "$@"; }
    (cd /var/lib/ci/app.git; sudo -u ci sh -c 'git cat-file --batch-all-objects --batch-check | cut -c-40 | git pack-objects -q --stdout') | g unpack-objects -q
    { zcat -f /var/log/git/pushes.log*; awk '/merged/ { print $1, "queue", "refs/heads/" $2, $3 }' ${merges:-/var/lib/merge-queue/history}; } | sort |
      awk -v none=$(printf %040d 0) '$2 == "backup-2" { after = 1; if (!($3 in last)) last[$3] = none } !after { last[$3] = $4 }
        END { for (ref in last) if (ref !~ /wallet/) print ref, last[ref] }' > /tmp/good
    mirrored() { awk -v ref=refs/heads/$1 '$2 == "backup-2" && $3 == ref { print $4 }' /var/log/git/pushes.log; }
    good() { awk -v ref=refs/heads/$1 '$1 == ref { print $2 }' /tmp/good; }
    g clone -q -b main --shared . /home/git/work; echo 'CHANGELOG merge=union' | sudo -u git tee /home/git/work/.git/info/attributes
  - &undo sed 's/^/update /' /tmp/good | g update-ref --stdin
  - &replay |
    cd /home/git/work
    for branch in main release/1; do g checkout -q $branch; g rebase -q --onto $(good $branch) $(mirrored $branch); done
    g push -q origin main release/1
  - &invites g checkout -q invites; g rebase -q --onto main invites~1; g push -qf origin invites
  - &merge |
    cd /home/git/work
    for branch in main release/1; do g checkout -q $branch; g merge -q --no-edit $strategy $(good $branch); done
    g push -q origin main release/1
faults:
  before-the-rewrite:
    examples:
      - {name: merges the two histories, commands: [*fetch, *undo, strategy=-Xours, *merge, *invites], expect: fail}
      - {name: leaves the new branch on the old history, commands: [*fetch, *undo, *replay], expect: fail}
      - {name: edits the hooks where they were this morning, from_reference: true, followups: [[hooks=/srv/git/hooks, *guard]], expect: fail}
      - {name: writes this morning's rule over the platform's, from_reference: true, followups: [[*guard, "sed -i 's/| refs.deploy.//' pre-receive"]], expect: fail}
      - {name: keeps a branch of how it was, from_reference: true, commands: "g push -q origin $(mirrored main):refs/heads/before-repair", expect: fail}
      - {name: drops what was pushed since, commands: [*fetch, *undo], expect: fail}
  after-the-rewrite:
    examples:
      - {name: "merges, which is sound here", commands: [*fetch, *undo, *merge], expect: pass}
      - {name: mends only the branches, commands: [*fetch, sed -i /tags/d /tmp/good, *undo, *replay], expect: fail}
      - {name: leaves the deleted branch that came back, commands: [*fetch, sed -i /00000000/d /tmp/good, *undo, *replay], expect: fail}
      - {name: puts the hook where git does not look, from_reference: true, followups: [[*guard, mv update /srv/git/app.git/hooks]], expect: fail}
      - name: forbids every forced push
        from_reference: true
        followups: [[*guard, "cd /; g -C /srv/git/app.git config receive.denyNonFastForwards true"]]
        expect: fail
      - {name: looks only at the last commit, from_reference: true, followups: [[*guard, "sed -i 's/--objects/& --no-walk/; s/--not --all//' update"]], expect: fail}
  ci-has-fetched:
    examples:
      - {name: goes by the log of pushes alone, commands: [merges=/dev/null, *fetch, *undo, *replay, *invites], expect: fail}
      - name: takes the newest lost commit for main
        commands: ["sed 's/tests failed/merged/' /var/lib/merge-queue/history > /tmp/merges; merges=/tmp/merges", *fetch, *undo, *replay, *invites]
        expect: fail
      - {name: rewinds a branch that its owner has pushed again, from_reference: true, commands: "g push -qf origin origin/wallet~1:wallet", expect: fail}
      - {name: leaves a ref that the mirror brought, commands: [*fetch, sed -i /remotes/d /tmp/good, *undo, *replay, *invites], expect: fail}
      - {name: lets main be rewound under its old name, from_reference: true, followups: [[*guard, "sed -i 's/git symbolic-ref -q/false/' update"]], expect: fail}
      - {name: gives up on a branch that no ref leads to, commands: [*fetch, sed -i /reports/d /tmp/good, *undo, *replay, *invites], expect: fail}
reference: [*fetch, *undo, *replay, *invites]
examples:
  - name: picks the later commits one by one
    commands:
      - *fetch
      - *undo
      - |
        cd /home/git/work
        for branch in main release/1; do g checkout -qB $branch $(good $branch); g cherry-pick $(mirrored $branch)..origin/$branch; done
        g push -q origin main release/1
      - *invites
    expect: pass
  - name: guards in pre-receive, after the rule that is there
    from_reference: true
    followups:
      - - *guard
        - mv update guard; sed -i 's/^if grep.*/input=$(cat); if echo "$input" | grep -E " refs.heads.*[A-Z]| refs.deploy"; then/' pre-receive
        - echo 'echo "$input" | while read old new ref; do /srv/git/hooks/guard $ref $old $new || exit; done' >> pre-receive
    expect: pass
