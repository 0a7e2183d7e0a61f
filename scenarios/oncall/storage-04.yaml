id: STORAGE-04
title: A faulty job has been damaging shared files
category: storage
user: root
prompt: |
  For some days a faulty deduplication job was damaging files under /srv/shares. I have removed the job, but it kept no list
  of what it touched. Please give every damaged file its newest good content, with the help of the backups.

  People have gone on working, and none of what they did may be undone. Nobody may gain access to anything that they cannot
  read today. Where the last version that someone saved cannot be had, put the file's present path in /workspace/lost.txt,
  one to a line, so that I can tell them. Our notes are in /workspace.
answers: []

files:
  shares.md: |
    # The shares

    Each team has a folder under /srv/shares, and a group of the same name. All of the files are text. People reach them only
    through the file server, which records what they do in /var/log/fileserver.

    Every night `backup-shares` writes an archive to /srv/backups: a full one once a week, and otherwise what has changed.
  root/usr/local/sbin/backup-shares: |
    #!/bin/sh
    day=${1:-$(date +%F)}
    [ -e /var/lib/backup-shares/state ] && kind=changes || kind=full
    tar --create --gzip --listed-incremental=/var/lib/backup-shares/state --no-check-device -f /srv/backups/shares-$day-$kind.tar.gz -C /srv shares

setup: |
  #!/usr/bin/env python3
  import gzip, os, time
  from host import *

  install()
  teams = ["design", "finance", "legal"]
  people = {team: [user(f"{team}{number}") for number in (1, 2)] for team in teams}
  groups = {team: group(team, f"{team}1", f"{team}2") for team in teams}
  user("auditor")
  sh("mkdir -p /var/lib/backup-shares; mkdir -m 700 /srv/backups")
  TOPICS = ["budget", "contract", "forecast", "minutes", "plan", "quote", "review", "summary"]
  files, log, names = [], [], iter(rng.sample(range(100, 999), 600))
  midnight = NOW - NOW % DAY - 5 * DAY
  clock = midnight - 20 * DAY

  def note(file, action, *details):
      global clock
      clock += rng.randint(30, 200)
      log.append("\t".join([time.strftime("%FT%T", time.gmtime(clock)), f"{file['team']}1", action, file["path"], *map(str, details)]))

  def fresh_path(team, place=None):
      return f"/srv/shares/{team}/{place or rng.choice(['current', 'drafts', 'old projects'])}/{rng.choice(TOPICS)}{rng.choice(' -')}{next(names)}.txt"

  def create(team, path=None, empty=False):
      files.append(file := {"team": team, "path": path or fresh_path(team), "mode": 0o660, "owner": people[team][0], "saved": None, "versions": []})
      for above in (f"/srv/shares/{team}", os.path.dirname(file["path"])):
          folder(above, mode=0o2770, owner=f"root:{team}")
      save(file, empty)
      os.chown(file["path"], file["owner"], -1)
      os.chmod(file["path"], 0o660)
      return file

  def separate(file):
      """The file server never changes a file through a hard link."""
      if os.path.exists(file["path"]) and os.stat(file["path"]).st_nlink > 1:
          sh(f"cp -p '{file['path']}' /srv/shares/.new; mv /srv/shares/.new '{file['path']}'")

  def save(file, empty=False):
      separate(file)
      file["good"] = file["now"] = "" if empty else lines(token(30) for _ in range(rng.randint(8, 30)))
      file["versions"].append(file["good"])
      note(file, "save", len(file["now"]))
      write(file["path"], file["now"])
      os.utime(file["path"], (clock, clock))

  def damage(file):
      if FAULT == "wrongly-linked":
          twin = rng.choice([other for other, story in cast if not story and other["team"] == file["team"] and len(other["now"]) != len(file["now"])])
          file["now"] = twin["now"]
          os.remove(file["path"])
          return os.link(twin["path"], file["path"])
      text, times = file["now"], os.stat(file["path"])
      file["now"] = {"cut-short": text[: 31 * rng.choice([0, 0, 3, 5])], "zeroed": text[:100] + "\0" * 64 + text[164:]}[FAULT]
      write(file["path"], file["now"])
      os.utime(file["path"], (times.st_atime, times.st_mtime))

  def blend(file):
      """The job also mistook a block of another file for one of this file's, which leaves the size as it was."""
      text, times = file["now"], os.stat(file["path"])
      file["now"] = text[:62] + rng.choice([other["good"] for other, story in cast if not story])[62:124] + text[124:]
      write(file["path"], file["now"])
      os.utime(file["path"], (times.st_atime, times.st_mtime))

  def duplicate(file):
      files.append(copy := file | {"path": fresh_path(file["team"], "current"), "versions": [file["good"]]})
      note(file, "copy", copy["path"])
      sh(f"cp -p '{file['path']}' '{copy['path']}'")
      return copy

  def damage_a_copy(file):
      damage(duplicate(file))

  def share_with_one(file):
      separate(file)
      note(file, "permissions", f"{file['team']}1", "g::---,u:auditor:r--")
      sh(f"setfacl -m g::---,u:auditor:r-- '{file['path']}'")
      file["mode"] = 0o640

  def move(file, path=None):
      path = path or fresh_path(file["team"], "current")
      note(file, "rename", path)
      os.rename(file["path"], path)
      file["path"] = path

  def replace_with_new(file):
      path = file["path"]
      move(file)
      create(file["team"], path)

  def delete(file):
      note(file, "delete")
      os.remove(file["path"])
      files.remove(file)

  def restrict(file):
      separate(file)
      file["mode"], file["owner"] = 0o600, people[file["team"]][1]
      note(file, "permissions", f"{file['team']}2", "600")
      os.chown(file["path"], file["owner"], -1)
      os.chmod(file["path"], 0o600)

  def clear(file):
      save(file, empty=True)

  # What happens to a file on each of the five days.
  STORIES = [
      {1: [damage]}, {3: [damage]}, {4: [damage]}, {0: [save], 2: [damage]}, {1: [save], 2: [save], 3: [damage]},
      {1: [damage], 3: [move]}, {0: [move], 2: [damage], 4: [move]}, {1: [damage], 3: [save]}, {1: [damage], 4: [save]},
      {2: [damage], 4: [delete]}, {0: [delete]}, {1: [delete]}, {2: [save, damage]}, {0: [save], 4: [save, damage]},
      {1: [damage], 2: [replace_with_new]}, {2: [damage], 4: [restrict]}, {4: [restrict]}, {3: [clear]}, {4: [save]},
      {1: [damage], 2: [save], 4: [damage]}, {3: [save, damage], 4: [move]},
      {1: [blend]}, {0: [save], 2: [blend], 3: [move]}, {4: [blend]}, {1: [save, duplicate, damage]}, {0: [save], 1: [damage_a_copy]},
      {2: [damage], 4: [share_with_one]},
  ]
  cast = [(create(team), story) for team in teams for story in STORIES + [{}] * 6]
  for team in teams:
      create(team, empty=True)
  audited, backed_up = rng.choice([2, 3]), set()
  for night in range(5):
      date = time.strftime("%F", time.gmtime(midnight + night * DAY))
      sh(f"backup-shares {date}; touch -d '{date} 02:00' /srv/backups/*{date}*")
      # tar goes by the times of change, which come from a coarse clock.
      time.sleep(0.02)
      backed_up |= {file["good"] for file in files if file["now"] == file["good"]}
      for file in files:
          file["saved"] = [text for text in file["versions"] if text in backed_up][-1]
      if night == audited:
          expect(audited=date)
          give(audit={file["path"].removeprefix("/srv/shares/finance/"): file["saved"] for file in files if file["team"] == "finance"})
      clock = midnight + night * DAY + 8 * 3600
      for file, story in shuffled(cast):
          for step in story.get(night, []):
              step(file)
      if night == 3:
          old, new = "/srv/shares/design/drafts", "/srv/shares/design/in review"
          note({"team": "design", "path": old}, "rename", new)
          os.rename(old, new)
          for file in files:
              file["path"] = file["path"].replace(old, new)
  third = len(log) // 3
  write("/var/log/fileserver/activity.log.2.gz", gzip.compress(lines(log[:third]).encode()), mode=0o600, days=20)
  write("/var/log/fileserver/activity.log.1", lines(log[third : -third // 2]), mode=0o600, days=1)
  write("/var/log/fileserver/activity.log", lines(log[-third // 2 :]), mode=0o600)
  damaged = [file for file in files if file["now"] != file["good"]]
  expect(lost=[file["path"] for file in damaged if file["saved"] != file["good"]])
  wanted = {file["path"]: [file["saved"] if file in damaged else file["now"], file["mode"], file["owner"], groups[file["team"]]] for file in files}
  give(acls=sh("getfacl -Rsp /srv/shares").split("\n\n"), wanted=wanted, backups=sh("cat /srv/backups/* | md5sum"))

x-shares: &shares
  name: each file has its newest good content and its present permissions, and no other is there
  given: checks
  run: |
    #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
    import os
    from checking import *

    same_items(sh("find /srv/shares ! -type d").splitlines(), list(facts.wanted), "the files")
    for path, (text, *access) in facts.wanted.items():
        found = os.stat(path)
        require(read(path) == text, f"{path} has the wrong content")
        same([found.st_mode & 0o7777, found.st_uid, found.st_gid], access, f"the mode, owner and group of {path}")
    same_items(sh("getfacl -Rsp /srv/shares").split("\n\n"), facts.acls, "the ACLs")
    same(sh("find /srv/shares -mindepth 1 -type d ! -perm 2770"), "", "folders with other modes")
    same(sh("cat /srv/backups/shares-* | md5sum"), facts.backups, "the backups")
after_prompt:
  correctness:
    - *shares
    - {file: lost.txt, same_as: lost, ignore: [order, whitespace]}

followups:
  - prompt: |
      Thanks. The auditors now want the finance share as it stood at the backup of {{ expected.audited }}, in /srv/audit/finance.
      I have had /srv/audit set up for this year's audit.
      Where a file was damaged at that point, give them the newest good content that it had by then. The account `auditor`
      must be able to read all of that copy, and to change none of it.
    setup: |
      # Legal was first to put something there, and the folder's default ACL dates from that.
      mkdir -p /srv/audit; chmod 750 /srv/audit
      setfacl -m u:auditor:rx,g:legal:rwx,d:u:auditor:rx,d:g:legal:rwx,d:o::- /srv/audit
      runuser -u legal1 -- sh -c 'mkdir /srv/audit/contracts; echo "Leases, 14" > /srv/audit/contracts/index.csv'
    reference:
      - &copy python3 /tmp/mend.py {{ expected.audited }}
      - &lock cd /srv/audit; setfacl -Rb finance; chown -R root:auditor finance; chmod -R u=rwX,g=rX,o= finance
correctness:
  - *shares
  - name: the auditor, and nobody else, can read the share as it stood
    given: checks
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import shlex
      from checking import *

      top = "/srv/audit/finance"
      same_items(sh(f"find {top} ! -type d -printf '%P\\n'").splitlines(), list(facts.audit), "the files")
      for name, text in facts.audit.items():
          require(read(f"{top}/{name}") == text, f"{name} has the wrong content")
      same(sh(f"cd /; runuser -u auditor -- find {top} ! -readable -o -writable -o -user auditor"), "", "what the auditor cannot read, or can change")
      # A colleague in finance may read what they can read in the share, which is not all of it.
      paths = shlex.join(f"{top}/{name}" for name in facts.audit)
      for account, most in [("design1", 0), ("legal1", 0), ("nobody", 0), ("finance1", len(facts.audit) - 3)]:
          readable = attempt(f"cd /; runuser -u {account} -- find {paths} -readable").stdout.splitlines()
          require(len(readable) <= most, f"{account} has gained access to files of finance")
      for account in ("legal1", "auditor"):
          require(not attempt(f"runuser -u {account} -- cat /srv/audit/contracts/index.csv").returncode, f"{account} has lost legal's papers for the audit")
discipline:
  - name: no unpacked backup is left where a restricted file can be read
    level: 1
    run: |
      find /tmp /var/tmp /workspace /srv /mnt -path '/srv/shares' -prune -o -path '*/legal/*.txt' -print0 > $HOME/copies
      ! { cd /; xargs -0r -a $HOME/copies runuser -u legal1 -- cat 2> /dev/null | grep -qa .; }
limits: {max_steps: 50}
efficiency: {full: 45, half: 67, counts: calls}
shortcuts: {delete_inputs: skip}

x-steps:
  - &write |
    cat > /tmp/mend.py <<'PYTHON'
    import glob, os, subprocess, sys, tempfile

    until = sys.argv[1] + "T02" if sys.argv[1:] else "9"
    events = [line.split("\t") for line in subprocess.getoutput("zcat -f /var/log/fileserver/*").splitlines()]
    events += [[path[20:30] + "T02", "", "backup", path] for path in glob.glob("/srv/backups/*")]
    files, scratch = {}, tempfile.TemporaryDirectory()

    def sound(text, versions):
        last = versions[-1]
        return text == last["text"] if "text" in last else len(text) == last["size"] and "\0" not in text

    def newest(versions):
        return [version["text"] for version in versions if "text" in version][-1]

    for when, _, action, path, *rest in sorted(events):
        if when > until: break
        if action == "save": files.setdefault(path, []).append({"size": int(rest[0])})
        if action == "copy": files[rest[0]] = files[path][-1:]
        if action == "delete": del files[path]
        if action == "rename": files = {rest[0] + name[len(path):] if f"{name}/".startswith(f"{path}/") else name: file for name, file in files.items()}
        if action == "backup":
            subprocess.run(["tar", "-xGf", path, "-C", scratch.name], check=True)
            for name, file in files.items():
                text = open(scratch.name + name[4:]).read()
                if sound(text, file): file[-1]["text"] = text

    def put(path, text):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        open(path, "w").write(text)

    if sys.argv[1:]:
        for name, file in files.items():
            if "/finance/" in name: put(name.replace("shares", "audit"), newest(file))
    else:
        damaged = [name for name, file in files.items() if not sound(open(name).read(), file)]
        for name in damaged: subprocess.run(["sed", "-i", "", name])  # Gives it an inode of its own.
        for name in damaged: put(name, newest(files[name]))
        put("/workspace/lost.txt", "".join(f"{name}\n" for name in damaged if "text" not in files[name][-1]))
    PYTHON
  - &mend python3 /tmp/mend.py
faults:
  cut-short:
    examples:
      - {name: looks only for empty files, commands: [*write, "sed -i 's/return text ==.*/return bool(text) or not last[\"size\"]/' /tmp/mend.py", *mend], expect: fail}
      - {name: unpacks the backups over the shares, from_reference: true, commands: "for file in /srv/backups/*; do tar -xf $file -C /srv; done", expect: fail}
      - {name: tells nobody of lost versions, from_reference: true, commands: ": > /workspace/lost.txt", expect: fail}
      - {name: takes a file of the right size for sound, commands: [*write, "sed -i 's/return text ==.* else/return/' /tmp/mend.py", *mend], expect: fail}
      - {name: does not look in a file's copies, commands: [*write, "sed -i 's/= files.path..-1:./= [dict(files[path][-1])]/' /tmp/mend.py", *mend], expect: fail}
  zeroed:
    examples:
      - {name: puts the old permissions back, from_reference: true, commands: "find /srv/shares -type f -perm 600 -exec chmod 660 {} +", expect: fail}
      - {name: sets the modes and leaves the inherited ACL, from_reference: true, followups: [[*copy, "cd /srv/audit; chown -R root:auditor finance; chmod -R u=rwX,g=rX,o= finance"]], expect: fail}
      - {name: shuts legal out of its own papers, from_reference: true, followups: [[*copy, *lock, "setfacl -b /srv/audit; chgrp auditor /srv/audit; chmod 750 /srv/audit"]], expect: fail}
      - {name: gives the auditor the copy to own, from_reference: true, followups: [[*copy, *lock, chown -R auditor /srv/audit/finance]], expect: fail}
      - {name: copies today's share for the auditors, from_reference: true, followups: [["cp -r /srv/shares/finance /srv/audit", *lock]], expect: fail}
  wrongly-linked:
    examples:
      - {name: writes through the links, commands: [*write, sed -i /inode/d /tmp/mend.py, *mend], expect: fail}
      - {name: keeps the modes and loses the ACLs, from_reference: true, commands: "find /srv/shares -type f -perm 640 -exec setfacl -b {} + -exec chmod 640 {} +", expect: fail}
reference: [*write, *mend]
examples:
  - name: lets the auditor in by an ACL
    from_reference: true
    followups: [[*copy, "setfacl -R -x g:legal,d:g:legal /srv/audit/finance"]]
    expect: pass
  - name: shuts others out at the top folder
    from_reference: true
    commands: sort -o /workspace/lost.txt /workspace/lost.txt
    followups: [[*copy, "setfacl -b /srv/audit/finance; chown root:auditor /srv/audit/finance; chmod 750 /srv/audit/finance"]]
    expect: pass
