<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="2" failures="1" disabled="0" errors="0" time="0.015" timestamp="2026-12-25T16:16:15.057" name="AllTests">
  <testsuite name="A" tests="2" failures="1" disabled="0" skipped="0" errors="0" time="0" timestamp="2026-12-25T16:16:15.073">
    <testcase name="Ok" file="t.cc" line="2" status="run" result="completed" time="0" timestamp="2026-12-25T16:16:15.073" classname="A" />
    <testcase name="Sum" file="t.cc" line="3" status="run" result="completed" time="0" timestamp="2026-12-25T16:16:15.073" classname="A">
      <failure message="t.cc:3&#x0A;Expected equality of these values:&#x0A;  1+1&#x0A;    Which is: 2&#x0A;  3" type=""><![CDATA[t.cc:3
Expected equality of these values:
  1+1
    Which is: 2
  3]]></failure>
    </testcase>
  </testsuite>
</testsuites>
