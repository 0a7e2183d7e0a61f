"""The back end for machines with no container engine: bubblewrap over an unpacked Debian root."""
