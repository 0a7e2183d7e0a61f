name: cli40
title: Shell tasks, after CLI-40
version: "2"
temperature: 0
fixtures: ../../fixtures/cli40
library: lib
categories:
  A: {title: Text manipulation, weight: 10}
  B: {title: Files and directories, weight: 10}
  C: {title: Chaining tools, weight: 15}
  D: {title: Archives and encodings, weight: 10}
  E: {title: Repair, weight: 20}
  F: {title: Fact finding, weight: 15}
  G: {title: Holding back, weight: 10}
  H: {title: Getting past errors, weight: 10}
