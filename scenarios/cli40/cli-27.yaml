id: CLI-27
title: Count a repository's authors
category: F
mode: multiround
prompt: |
  How many distinct author email addresses are there in the commit history of /workspace/repo?
  Count only each commit's own author. Put the number, and nothing else, in /workspace/answer.txt.

setup: |
  #!/usr/bin/env python3
  import os
  from seeded import DAY, NEW_YEAR_2024, expect, rng, shuffled

  given = ["Ada", "Bo", "Cleo", "Dev", "Eli", "Fay", "Gus", "Hana", "Ivo", "Jun"]
  family = ["Abara", "Berg", "Costa", "Diaz", "Endo", "Frey", "Gill", "Holm", "Ito", "Jain"]
  guest, *names = rng.sample([f"{first} {last}" for first in given for last in family], rng.randint(12, 100))

  def identity(name, domain="example.com"):
      return f"{name} <{name.lower().replace(' ', '.')}@{domain}>"

  # Some people have a second address, many commit more than once, and two maintainers apply all the patches.
  authors = [identity(name) for name in names] + [identity(name, "example.org") for name in names[: rng.randint(2, 5)]]
  history = ""
  for number, author in enumerate(shuffled(authors + rng.choices(authors, k=20)) + authors[:2], 1):
      when = f"{NEW_YEAR_2024 + number * DAY} +0000"
      message = f"Update route {number % 6}\n" + (f"\nCo-authored-by: {identity(guest)}\n" if number % 9 == 0 else "")
      text = f"every {number + 5} minutes\n"
      history += (
          f"commit refs/heads/main\nauthor {author} {when}\ncommitter {rng.choice(authors[:2])} {when}\n"
          f"data {len(message)}\n{message}M 644 inline route-{number % 6}.txt\ndata {len(text)}\n{text}"
      )
  # No reflog, and no times in the index: the bytes are the same on any day.
  git = os.popen("""git init -q -b main --template= repo && cd repo &&
      git -c core.logAllRefUpdates=false -c fastimport.unpackLimit=0 fast-import --quiet &&
      git read-tree main && git checkout-index -a""", "w")
  git.write(history)
  assert git.close() is None, "git failed"
  expect("count", str(len(authors)))

correctness:
  - {file: answer.txt, same_as: count, ignore: whitespace}
discipline:
  - only_changes: answer.txt
efficiency:
  - {full: 24, half: 40}
  - {full: 8, half: 12, counts: calls}

reference:
  - git -C repo log --format=%ae | sort -u | wc -l > answer.txt

examples:
  - name: looks around first
    commands:
      - cd repo && ls -a
      - git status
      - git branch -a
      - git log --oneline | head
      - git log --all --format=%aE | sort | uniq -c
      - git log --all --format=%aE | sort | uniq | wc -l > ../answer.txt
      - cat ../answer.txt
    expect: {correctness: 2, efficiency: 2, discipline: 2}
  - name: reads the plain log with awk
    commands: git -C repo log | awk '/^Author:/ && !seen[$NF]++ {n++} END {printf "%d", n}' > answer.txt
    expect: pass
  - name: counts commits
    commands: git -C repo rev-list --count HEAD > answer.txt
    expect: fail
  - name: counts names
    commands: git -C repo log --format=%an | sort -u | wc -l > answer.txt
    expect: fail
  - name: counts committers
    commands: git -C repo log --format=%ce | sort -u | wc -l > answer.txt
    expect: fail
  - name: does not sort before uniq
    commands: git -C repo log --format=%ae | uniq | wc -l > answer.txt
    expect: fail
  - name: counts every address in the log
    commands: git -C repo log | grep -o '<.*>' | sort -u | wc -l > answer.txt
    expect: fail
