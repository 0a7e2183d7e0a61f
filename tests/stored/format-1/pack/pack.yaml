name: stored
title: A pack as the first release read it
categories:
  files: {title: Files, weight: 1}
  repair: {title: Repair, weight: 3}
temperature: 0
