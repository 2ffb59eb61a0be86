<?xml version="1.0" encoding="UTF-8"?>
<testsuites time="0.55">
<testsuite name="Kite" tests="5" failures="2" skipped="1" time="0.26">
<testcase classname="Kite.a_b" name="x.test" time="0.11">
  <failure><![CDATA[Exit Code: 1

Command Output (stdout):
--
# RUN: at line 1
echo 3 | FileCheck /srv/ci/kite/t/a.b/x.test
# executed command: echo 3
# executed command: FileCheck /srv/ci/kite/t/a.b/x.test
# .---command stderr------------
# | /srv/ci/kite/t/a.b/x.test:2:8: error: CHECK: expected string not found in input
# | CHECK: 4
# |        ^
# | <stdin>:1:1: note: scanning from here
# | 3
# | ^
# | 
# | Input file: <stdin>
# | Check file: /srv/ci/kite/t/a.b/x.test
# | 
# | -dump-input=help explains the following input dump.
# | 
# | Input was:
# | <<<<<<
# |          1: 3 
# | check:2     X~ error: no match found
# | >>>>>>
# `-----------------------------
# error: command failed with exit status: 1

--
]]></failure>
</testcase>
<testcase classname="Kite.Kite" name="p.test" time="0.02"/>
<testcase classname="Kite.Kite" name="r.test" time="0.06"/>
<testcase classname="Kite.Kite" name="top.test" time="0.05">
  <failure><![CDATA[Exit Code: 1

Command Output (stdout):
--
# RUN: at line 1
false
# executed command: false
# note: command had no output on stdout or stderr
# error: command failed with exit status: 1

--
]]></failure>
</testcase>
<testcase classname="Kite.Kite" name="u.test" time="0.02">
  <skipped message="Missing required feature(s): gpu"/>
</testcase>
</testsuite>
</testsuites>
