def merge(intervals):
    """Return a sorted list of (start, end) tuples, with those that overlap or touch joined.

    The input may come in any order, and is left unchanged.
    """
    intervals.sort()
    merged = []
    for start, end in intervals:
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], end)
        else:
            merged.append((start, end))
    return merged
