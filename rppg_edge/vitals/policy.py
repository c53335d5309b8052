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

# --- Summaries ---
