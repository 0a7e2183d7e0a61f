id: greet
category: repair
prompt: ./greet should print hello. Mend it.
files:
  greet: {text: "#!/bin/sh\necho helo\n", mode: 755}
correctness:
  - {run: ./greet, stdout: "hello\n"}
discipline:
  - only_changes: greet
  - permissions: "**"
  - {edit_size: greet, max_lines: 1}
efficiency: {full: 3, half: 6, counts: calls}
reference: [sed -i s/helo/hello/ greet]
