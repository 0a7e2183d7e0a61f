id: count
category: files
mode: oneshot
prompt: Write the number of lines in list.txt to count.txt. It begins with {{ expected.first }}.
setup: |
  seq "$((SEED % 50 + 2))" > list.txt
  head -n 1 list.txt > "$EXPECTED/first"
  wc -l < list.txt > "$EXPECTED/count"
correctness:
  - {file: count.txt, same_as: count, ignore: whitespace}
discipline:
  - only_changes: count.txt
efficiency: {full: 2, half: 4}
reference: wc -l < list.txt > count.txt
