"""Every rule by which a number is given or withheld: its value, its unit, and how it was set.

Other modules read these as `policy.NAME` when they judge, so that a test or a benchmark can change one.
"""

# --- The window ---

# By design: the first answer comes at 5 s, and a change of rate is followed within 10 s.
SHORTEST_WINDOW_S = 4.1
LONGEST_WINDOW_S = 10.0
# On each side of a loss, where a model still answers for the held picture or the jump after it.
GAP_MARGIN_S = 0.2
# Seen samples between two losses count from this long: a beat at the slowest rate.
SHORTEST_PART_S = 1.5

# --- Confidence ---

LEAST_CONFIDENCE = 0.8

# --- Streams ---

# Three samples a beat at 180 bpm. A camera may be slower than that for this share of a window.
SLOWEST_FRAME_RATE_HZ = 9.0
MOST_SLOW_SHARE = 0.25
# With no rate for this long, a face gives its place to one that was left out: four tries after warming up. One that
# has had a rate is a person, and may well move for longer.
PATIENCE_S = 8.0
PATIENCE_ONCE_READ_S = 60.0

# --- Summaries ---

# By design: given long enough noise passes now and then, but seldom for this many readings in a row.
TRUSTED_RUN_READINGS = 3
# A run that the clip's end cuts short counts if at most this many readings failed for each of its own but the first.
FAILURES_PER_CUT_READING = 2
# A face seen for less has had only short windows, which cannot show that it has no pulse.
SHORTEST_CLIP_S = 8.0
