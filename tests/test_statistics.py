import numpy as np
import pytest
import scipy.stats

from atomcore.studies.statistics import Difference, verdicts

STUDIES = 2000
SAMPLING_ERROR = 2.6 * (0.05 * 0.95 / STUDIES) ** 0.5


def simulated(random, arms, effect=0.0, seeds=5):
    """Arms that share each seed's luck with one control, and have noise of their own."""
    control, *others = random.normal(size=seeds) + 0.1 * random.normal(size=(arms + 1, seeds))
    return [Difference.of(arm + effect - control) for arm in others]


@pytest.mark.parametrize(("arms", "seeds"), [(1, 5), (8, 5), (3, 2)])
def test_without_an_effect_at_most_5_percent_of_studies_give_a_verdict(arms, seeds):
    random = np.random.default_rng(0)
    studies = [verdicts([(each, "lower") for each in simulated(random, arms, seeds=seeds)]) for _ in range(STUDIES)]
    assert 0.02 < np.mean([set(found) != {"inconclusive"} for found in studies]) <= 0.05 + SAMPLING_ERROR


def test_intervals_cover_a_planted_effect_95_percent_of_the_time():
    random = np.random.default_rng(1)
    intervals = [simulated(random, 1, 0.3)[0].interval() for _ in range(STUDIES)]
    assert np.mean([low < 0.3 < high for low, high in intervals]) == pytest.approx(0.95, abs=SAMPLING_ERROR)


def test_an_effect_of_the_detectable_size_is_seen_about_four_times_in_five():
    random, effect = np.random.default_rng(2), Difference(5, 0, 0.1 * (2 / 5) ** 0.5).detectable(1)
    found = [verdicts([(simulated(random, 1, effect)[0], "higher")])[0] for _ in range(STUDIES)]
    assert found.count("better") / STUDIES == pytest.approx(0.8, abs=0.04)


def test_a_difference_agrees_with_scipys_t_test():
    gaps = [0.1, 0.4, -0.2, 0.5]
    test, ours = scipy.stats.ttest_1samp(gaps, 0), Difference.of(gaps)
    assert (ours.p_value(), *ours.interval()) == pytest.approx((test.pvalue, *test.confidence_interval()))


def test_holm_steps_down_and_stops_at_the_first_miss():
    def found(*p_values):
        return verdicts([(Difference(5, scipy.stats.t.isf(p / 2, 4), 1), "lower") for p in p_values])

    assert found(0.04, 0.01, 0.02) == ["worse"] * 3
    assert found(0.04, 0.01, 0.03) == ["inconclusive", "worse", "inconclusive"]


def test_one_seed_or_no_direction_gives_no_verdict():
    clear = Difference.of([-5, -5.1, -4.9])
    assert verdicts([(Difference.of([-5]), "lower"), (clear, None), (clear, "lower")]) == ["inconclusive"] * 2 + [
        "better"
    ]
