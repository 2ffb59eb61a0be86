<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="1" skipped="1" tests="3" time="0.596" timestamp="2026-12-25T16:15:52.538465+00:00"><testcase classname="tests.test_io.TestWrite" name="test_flush" time="0.002"><failure message="assert 1 &lt; 0">self = &lt;test_io.TestWrite object at 0x7f5d8265f310&gt;

    def test_flush(self):
&gt;       assert 1&lt;0
E       assert 1 &lt; 0

tests/test_io.py:4: AssertionError</failure></testcase><testcase classname="tests.test_io" name="test_s" time="0.012"><skipped type="pytest.skip" message="unconditional skip">/srv/ci/kite/tests/test_io.py:5: unconditional skip</skipped></testcase><testcase classname="tests.test_io" name="test_ok" time="0.001" /></testsuite></testsuites>