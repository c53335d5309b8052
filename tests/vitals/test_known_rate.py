from rppg_edge.vitals.known_rate import KnownRate
from rppg_edge.vitals.trust import judge
from tests.vitals.test_trust import surroundings, tone

WEIGHS_THE_PAST = {"bias": -2.0, "strength": 4.0, "follows": 2.0}


def test_a_weak_rhythm_is_believed_only_near_the_known_rate():
    weak = {bpm: judge(0.5 * tone(75), surroundings(), WEIGHS_THE_PAST, known_bpm=bpm) for bpm in (None, 72, 90)}
    assert [verdict.status for verdict in weak.values()] == ["no_pulse", "ok", "no_pulse"]
    assert not weak[72].stands_alone
    assert judge(tone(75), surroundings(), WEIGHS_THE_PAST, known_bpm=90).stands_alone


def test_a_rate_is_known_after_three_sure_readings_and_helped_ones_do_not_keep_it():
    known, seen = KnownRate(), []
    for second, stands_alone in enumerate([True, True, False, True, True, True] + [False] * 17):
        known.note(second, 70 + second, stands_alone)
        seen.append(known.at(second))
    assert [second for second, bpm in enumerate(seen) if bpm] == list(range(5, 21))
    assert seen[20] == 75
