from sciglass_opt.core.backoff import Backoff


def test_record_failure_doubles_the_delay_up_to_the_maximum():
    backoff = Backoff(initial_delay_s=5, max_delay_s=60)
    delays_s = [backoff.record_failure() for _ in range(2000)]
    assert delays_s[:4] == [5, 10, 20, 40]
    assert set(delays_s[4:]) == {60}


def test_reset_failures_restores_the_initial_delay():
    backoff = Backoff(initial_delay_s=5, max_delay_s=60, failure_count=3)
    backoff.reset_failures()
    assert backoff.record_failure() == 5
