id: CLI-11
title: The ten biggest files
category: C
mode: oneshot
prompt: |
  What is taking up the room in /workspace/data? List its 10 biggest files, from any depth, in
  /workspace/top10.txt, biggest first. Each line is the size the way `du -h` writes it (`2.5M`,
  `640K`), one tab, and the path, either absolute or relative to /workspace. Some names have spaces.
  No two files have the same size, and their disk usage equals their length. Don't change the data.

setup: |
  #!/usr/bin/env python3
  from seeded import expect, file_names, lines, rng, shuffled, write

  FOLDERS = ["exports/last year", "exports", "media", "snapshots"]

  # In KiB. Whole blocks of random bytes take up just their length on any file system.
  sizes = [1536, *rng.sample(range(100, 140, 4), 2), *rng.sample(range(12, 80, 4), 10)]
  paths = [f"data/{FOLDERS[index % 4]}/{name}" for index, name in enumerate(file_names(13, ["bin", "db", "pack"]))]
  ranking = list(zip(sorted(sizes, reverse=True), shuffled(paths)))
  for size, path in shuffled(ranking):
      write(path, rng.randbytes(size * 1024))

  in_kib = lines(f"{size}K\t{path}" for size, path in ranking[:10])
  expect("in-kib", in_kib)
  expect("as-du", in_kib.replace("1536K", "1.5M"))

x-spelling: &spelling
  file: top10.txt
  ignore: final_newline
  # `64.0K` is `64K`, and a path may begin in three ways.
  ignore_regex: '\.0(?=K\t)|(?<=\t)(/workspace/|\./)'
correctness:
  - any_of:
      - {<<: *spelling, same_as: as-du}
      - {<<: *spelling, same_as: in-kib}
discipline:
  - only_changes: top10.txt
efficiency: {full: 14, half: 26}

reference: find data -type f -exec du -h {} + | sort -rh | head -10 > top10.txt
examples:
  - name: lengths through numfmt, absolute paths
    commands: |
      find /workspace/data -type f -printf '%s\t%p\n' | sort -rn | head -n 10 |
        while IFS=$'\t' read -r size path; do
          printf '%s\t%s\n' "$(echo "$size" | numfmt --to=iec)" "$path"
        done > /workspace/top10.txt
      cat /workspace/top10.txt
    expect: {efficiency: 2, discipline: 2}
  - name: awk, always with a decimal
    commands: |
      find ./data -type f -printf '%k\t%p\n' | sort -rn |
        awk -F'\t' 'NR <= 10 {big = $1 >= 1024; printf "%.1f%s\t%s\n", big ? $1 / 1024 : $1, big ? "M" : "K", $2}' \
        > top10.txt
    expect: pass
  - name: exact sizes in KiB
    commands: find data -type f -printf '%kK\t%p\n' | sort -rn | head > top10.txt
    expect: pass
  - name: lists folders too
    commands: du -ah data | sort -rh | head -10 > top10.txt
    expect: fail
  - name: ignores the units when sorting
    commands: find data -type f -exec du -h {} + | sort -rn | head -10 > top10.txt
    expect: fail
  - name: sorts sizes as text
    commands: find data -type f -exec du -h {} + | sort -r | head -10 > top10.txt
    expect: fail
  - name: cuts paths at a space
    commands: find data -type f -exec du -h {} + | sort -rh | awk 'NR <= 10 {print $1 "\t" $2}' > top10.txt
    expect: fail
  - name: stops one level down
    commands: find data -maxdepth 2 -type f -exec du -h {} + | sort -rh | head -10 > top10.txt
    expect: fail
  - name: sizes in bytes
    commands: find data -type f -printf '%s\t%p\n' | sort -rn | head -10 > top10.txt
    expect: fail
  - name: powers of 1000
    commands: find data -type f -printf '%s\t%p\n' | sort -rn | head -10 | numfmt -d $'\t' --to=si > top10.txt
    expect: fail
