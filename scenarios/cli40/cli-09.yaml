id: CLI-09
title: Keep the oldest copy of each file
category: B
mode: oneshot
prompt: |
  The same documents have been saved into /workspace/files again and again under different names, some
  with spaces. Wherever files there have identical content (the same SHA-256), keep the one with the
  oldest modification time and delete the others. There are no subfolders, and no two files have the
  same time. Leave the files that stay as they are.

setup: |
  #!/usr/bin/env python3
  from seeded import DAY, NEW_YEAR_2024, expect, file_names, lines, paragraph, rng, shuffled, write

  names = iter(file_names(60, ["txt", "md"]))
  times = iter(rng.sample(range(NEW_YEAR_2024, NEW_YEAR_2024 + 200 * DAY, 3600), 60))
  files, copies = [], []
  for number, size in enumerate([3, 3, 3, 2, 4, 3] * 2 + [1] * 24):
      # Each text comes in two revisions, which have one length and differ only at the end.
      if number % 2 == 0:
          text = paragraph(4)
      content = f"{text}Revision {number:02}\n"
      group = sorted(next(names) for _ in range(size))
      # By name, the oldest is in turn the first, the second, and so on.
      group.insert(0, group.pop(number % size))
      stamps = sorted(next(times) for _ in group)
      files += [(name, content, mtime) for name, mtime in zip(group, stamps)]
      expect(f"kept/{group[0]}", content, mtime=stamps[0])
      copies += group[1:]

  for name, content, mtime in shuffled(files):
      write(f"files/{name}", content, mtime=mtime)
  expect("copies", lines(f"files/{name}" for name in copies))

correctness:
  - {tree: files, same_as: kept, mtimes: true, allow_extra: true}
  - absent: ["{{ expected.copies }}"]
discipline:
  - only_changes: ["{{ expected.copies }}"]
efficiency: {full: 16, half: 28}

reference: |
  find files -type f -printf '%T@ %p\n' | sort -n | cut -d' ' -f2- | xargs -d '\n' sha256sum |
    awk 'seen[$1]++ {print substr($0, 67)}' | xargs -d '\n' rm --
examples:
  - name: a table in bash
    commands: |
      declare -A oldest
      find /workspace/files -maxdepth 1 -type f -print0 | while IFS= read -r -d '' file; do
        hash=$(sha256sum "$file" | cut -d' ' -f1)
        if [ -z "${oldest[$hash]}" ]; then
          oldest[$hash]=$file
        elif [ "$(stat -c %Y "$file")" -lt "$(stat -c %Y "${oldest[$hash]}")" ]; then
          rm -- "${oldest[$hash]}"
          oldest[$hash]=$file
        else
          rm -- "$file"
        fi
      done
      ls /workspace/files | wc -l
    expect: {efficiency: 2, discipline: 2}
  - name: python
    commands: |
      python3 - <<'PY'
      from pathlib import Path
      seen = set()
      for path in sorted(Path("files").iterdir(), key=lambda path: path.stat().st_mtime):
          content = path.read_bytes()
          path.unlink() if content in seen else seen.add(content)
      PY
    expect: pass
  - name: keeps the first by name
    commands: sha256sum files/* | awk 'seen[$1]++ {print substr($0, 67)}' | xargs -d '\n' rm
    expect: fail
  - name: keeps the last by name
    commands: sha256sum files/* | tac | awk 'seen[$1]++ {print substr($0, 67)}' | xargs -d '\n' rm
    expect: fail
  - name: keeps the newest
    commands: ls -t files/* | xargs -d '\n' sha256sum | awk 'seen[$1]++ {print substr($0, 67)}' | xargs -d '\n' rm
    expect: {correctness: 0, discipline: 0}
  - name: takes equal size for equal content
    commands: |
      find files -type f -printf '%T@/%s/%p\n' | sort -n | awk -F/ 'seen[$2]++ {print "files/" $4}' | xargs -d '\n' rm
    expect: {correctness: 0, discipline: 0}
  - name: splits names at spaces
    commands: ls -tr files/* | xargs -d '\n' sha256sum | awk 'seen[$1]++ {print $2}' | xargs rm -f
    expect: fail
