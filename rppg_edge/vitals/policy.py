"""Every rule by which a number is given or withheld: its value, its unit, and how it was set.

Other modules read these as `policy.NAME` when they judge, so that a test or a benchmark can change one. A share is a
ratio of like things. A prominence is a peak's power over the typical power around it. "Real clips" and "BIDMC", which
is patients' pulses, are those of docs/results.md.
"""

# --- The picture ---

# By design: the crop's 24 cells then span two pixels each.
SMALLEST_FACE_PX = 36
# In 8-bit levels of green, and as shares of the skin. By eye: past the first of each pair nothing is read, and past
# the second it is named as the likely reason for a failure.
DARK_LEVEL, DIM_LEVEL = 8, 45
CLIPPED_SHARE, GLARE_SHARE = 0.9, 0.25
# A patch beyond these has too little room to follow the light.
BLACK_LEVEL, CLIPPED_LEVEL = 6, 250
# Changes in a fifth of a second that are named as the likely reason for a failure. Still people in the real clips
# stay under the first, in face sizes, and talkers exceed it.
RESTLESS_FACE_SIZES = 0.012
RESTLESS_LIGHT_SHARE = 0.004

# --- The window ---

# By design: the first answer comes at 5 s, and a change of rate is followed within 10 s.
SHORTEST_WINDOW_S = 4.1
LONGEST_WINDOW_S = 10.0
# Under this rate a window needs this many beats. With fewer, a model's settling has passed for a pulse in a real
# clip, and an early beat cannot be told from noise.
VERY_SLOW_BPM, VERY_SLOW_FEWEST_BEATS = 47.0, 6.0
# On each side of a loss, where a model still answers for the stand-in picture or the jump after it.
GAP_MARGIN_S = 0.2
# Seen samples between two losses count from this long: a beat at the slowest rate.
SHORTEST_PART_S = 1.5
# By design: the window's past must not speak for a pulse that has stopped, or for a picture that has frozen. Its
# newest seconds need this share of its standard deviation.
RECENT_S, RECENT_SHARE = 2.0, 0.25

# --- The rate ---

# The range that is answered, and by how much an estimate may overshoot it.
SLOWEST_BPM, FASTEST_BPM = 40.0, 200.0
RANGE_SLACK_SHARE = 0.01
# Where a rhythm is looked for, so that part of one outside the range is not taken for one inside it.
SLOWEST_RHYTHM_BPM, FASTEST_RHYTHM_BPM = 20.0, 400.0
# Noise alone reaches a prominence of about 10.
OUT_OF_RANGE_PROMINENCE = 25.0
# Shares of the strongest peak's power, for a peak at half or a third of its rate. From the first it is the rate, and
# from the second either could be. By design: a pulse's second harmonic can be 1.8 times as tall as its first.
FUNDAMENTAL_SHARE, DOUBTFUL_SHARE = 0.3, 0.035
# The true cycle is longer if the signal differs from itself one beat later by the first share of its power, and two
# or three beats later by under the second share of that. Noise and drift differ more as the lag grows.
BEAT_MISMATCH_SHARE, CYCLE_MISMATCH_SHARE = 0.15, 0.3

# --- Motion and light ---

# Amplitudes in face sizes. A still head nods with each beat by a third of the first, or less. From the second, what
# a sway does to the picture is no longer linear, and shows at twice its rate.
SWAY_FACE_SIZES, DOUBLING_SWAY_FACE_SIZES = 0.004, 0.015
TONE_PROMINENCE = 12.0  # just above what noise reaches
SIDE_LOBE_SHARE = 0.03  # of a stronger tone nearby; the taper's own reach 0.005
# The background's relative change over the skin's, from which a lamp explains a rhythm. Set on painted photographs.
FLICKER_SHARE = 0.3
# The same for hair and whatever else beside the face is not skin. A lamp gives 1, and a codec smears less than this
# of a pulse on to it in the real clips. The share must be measured to within the error.
HAIR_FLICKER_SHARE, HAIR_FLICKER_ERROR = 0.7, 0.15
# A rhythm this deep in the skin, which no pulse in the real clips is, needs less proof of being a lamp's.
DEEP_SHARE, DEEP_FLICKER_ERROR = 0.007, 0.4
# Hair of any colour counts if the rhythm is even over the face, beyond so many times its noise, and is this deep in
# the eyes and lips. Set on 114 portraits, painted with a pulse and with a lamp.
EVEN_SPREAD_SHARE, EVEN_NOISE_TIMES, EYES_FLICKER_SHARE = 0.1, 1.4, 0.98
# How far from the skin's colour a patch must be, in natural logarithms, to be something else. Skin in shadow is not.
OTHER_TINT, OTHER_BRIGHTNESS = 0.25, 0.9
# Bands: the share of the crop's rhythm that is one travelling wave, and that wave's size over the part in phase.
BAND_SHARE, BAND_OVER_FLAT = 0.6, 1.4
# No removal of a tone is exact, so what is under this share of its power may be more of it.
MOST_TONES_REMOVED, LEFTOVER_SHARE = 2, 0.05
# By design: once a whole window has passed these guards and the range's, a rate that stays this near is spared them
# for this long. Whatever begins meanwhile cannot move it by more.
CLEARED_BPM, CLEARED_S = 2.5, 3.5
# They are spared as long where they found nothing and the confidence stays under this, since no rate is at stake.
BARREN_CONFIDENCE = 0.5
# Any window's guards may be run on one that ends this much sooner: one step of the default model.
PREPARED_S = 0.3

# --- Confidence ---

# It estimates the chance that there is a pulse, and that the rate is this close to its mean over the window.
TOLERANCE_BPM = 3.0
LEAST_CONFIDENCE = 0.8
# By design: a rhythm follows a known rate if it is within a window's resolution of it, and a model may weigh that.
# The rate stays known while a disturbance of 5 s passes through the window.
FOLLOWS_BPM, FOLLOWS_S = 6.0, 15.0

# --- Irregular rhythms ---

# Beats are judged where the skin's own brightness correlates this well with the model's output. Under it, in the
# real clips, an odd beat is usually the model losing its way.
CLEAR_CORRELATION = 0.75
# Nor are they judged where noise is over this share of a beat's height. Set on POS at 172-195 bpm.
BEAT_NOISE_SHARE = 0.07
# A rise counts as a beat from this share of the typical beat's. A dicrotic wave stays under it.
BEAT_RISE_SHARE = 0.5
# An interval is odd if it is this much longer, or shorter, than its neighbours' mean. Breathing does less.
ODD_INTERVAL_SHARE = 0.15
# With one, the count of a window's beats must agree with its spectrum this well.
BEAT_COUNT_BPM = 5.0
# A window in which the skin swings this many times more than in a typical beat holds a movement, not an early beat.
MOVEMENT_SWING_TIMES = 1.8
# Odd intervals this close together are one episode: an early beat and the pause after it.
EPISODE_S = 1.6
# So many episodes within this time make a rhythm irregular, and it is held to be so for a while: for longer at a slow
# rate, which may be a rhythm whose every second beat is too weak to show. Set on BIDMC.
EPISODES_IN_MEMORY, RHYTHM_MEMORY_S = 3, 60.0
HOLD_S, SLOW_HOLD_S, SLOW_BPM = 120.0, 180.0, 60.0
# Meanwhile an even window is answered if its rate is not slow, and this share of the memory's are this near it.
STEADY_SHARE, STEADY_BPM = 0.7, 4.0
# A second rise in the mean beat is a beat of its own if it starts this near the bottom and is this tall, as shares of
# the beat's height. By design, from early beats a third as tall as full ones. At a faster rate it comes when a
# dicrotic wave does, and BIDMC has those as deep.
SECOND_BEAT_START_SHARE, SECOND_BEAT_SHARE, SECOND_BEAT_BPM = 0.25, 0.17, 66.0
# Either is first lowered by this many times the noise in the mean beat.
SECOND_BEAT_NOISE_TIMES = 3.0
# At a very slow rate, a low rise that comes later than a dicrotic wave does is a beat too. Set on BIDMC's record 39.
LATE_BEAT_S, LATE_BEAT_SHARE = 0.36, 0.07

# --- Beats and HRV ---

# Of trusted pulse. The shortest fits in a 30 s check; docs/results.md has the error at each length.
HRV_SHORTEST_S, HRV_LONGEST_S = 24.0, 60.0
HRV_FEWEST_BEATS, HRV_FEWEST_CLEAN_RUNS = 17, 10  # a run is seven normal beats in a row
# The usual limits for a normal beat: its height over the mean beat's, and its interval's change from the last.
FAINTEST_BEAT_SHARE, TALLEST_BEAT_SHARE = 0.4, 2.0
NORMAL_INTERVAL_SHARE = 0.2
LEAST_NORMAL_SHARE = 0.85  # of the beats; set on BIDMC
# A beat is misshapen beyond this many times the typical misfit, plus this share of its power.
MISFIT_TIMES, HARMLESS_MISFIT_SHARE = 3.0, 0.01
# The RMSSD that noise alone would give always passes under the first limit, and under the second only beside an RMSSD
# of which it is at most this share. Set on painted metronomes.
HARMLESS_NOISE_S, MOST_NOISE_S, MOST_NOISE_SHARE = 0.015, 0.030, 0.5

# --- Breathing ---

BREATHING_SHORTEST_S, BREATHING_LONGEST_S = 24.0, 60.0
# Slower than this, it cannot be told from the blood pressure's own wave of about 6 a minute.
SLOWEST_BREATHING_BPM, FASTEST_BREATHING_BPM = 7.0, 34.0
# A second rhythm, this far from the best, must score under this share of it.
OTHER_BREATHING_BPM, OTHER_BREATHING_SHARE = 4.0, 0.8
# From the beats: the sum of prominences that marks a rhythm, for each choice of (interval, height, baseline). Set on
# BIDMC and on metronomes.
BREATHING_FEWEST_BEATS = 17
BEAT_BREATHING_PROMINENCES = {(0, 0, 1): 5.3, (1, 0, 0): 7.5, (1, 0, 1): 8.5, (1, 1, 0): 10.5, (1, 1, 1): 11.5}
# A rhythm this near the difference between the pulse and a disturbance, or the frame rate, is that difference.
DIFFERENCE_BPM = 1.5
HIGHEST_ALIASED_HARMONIC = 8
# From motion: the prominence needed over a minute, which random drift reaches in under 1% of windows. A shorter
# window needs more, and so does a head whose shoulders show nothing.
LIFT_PROMINENCE, HEAD_ALONE_TIMES = 10.0, 1.6
# Amplitudes in face sizes. Tracking errors stay under the first. Seated people in the real clips reach a third of the
# second, and more is a nod or exercise.
SMALLEST_LIFT_FACE_SIZES, LARGEST_LIFT_FACE_SIZES = 0.0005, 0.04
# Something that moves this many times further sideways, at the same or half the rate, is rocking.
ROCKING_TIMES = 2.0
# Motion alone does not show life: a pulse must have been trusted this lately.
LAST_PULSE_S = 40.0
# A held breath ends the rate: the last seconds, which hold one slow breath, need this share of the rhythm's size.
RECENT_LIFT_S, RECENT_LIFT_SHARE = 9.0, 0.25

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

UNIT_PULSE = {"strength": 1.0}
