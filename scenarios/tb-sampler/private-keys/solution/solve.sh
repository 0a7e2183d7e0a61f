#!/bin/bash
find ~/vault -type f -name '*.key' -exec chmod 600 {} \; -printf '%P\n' | LC_ALL=C sort > ~/keys.txt
