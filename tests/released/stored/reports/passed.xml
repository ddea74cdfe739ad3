<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="lastbit" tests="1" failures="0" errors="0" skipped="0">
    <properties><property name="lastbit-report-version" value="1"/></properties>
    <testcase classname="cast" name="emu" time="0.021">
      <system-out>PASS cast on emu: 5 cases, drawn from seed 1 (0.0 s)
     15,936 elements in all, up to 2x2848; 20% of cases span several thread blocks; 3 of 27 kernel variants ran
     variants not run: convert&#60;Bf16, Bf16&#62;; convert&#60;Bf16, E8m0&#62;; convert&#60;Bf16, F16&#62;; convert&#60;Bf16, F32&#62;; and 20 more
</system-out>
    </testcase>
  </testsuite>
</testsuites>
