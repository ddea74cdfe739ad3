<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="lastbit" tests="2" failures="1" errors="0" skipped="1">
    <properties><property name="lastbit-report-version" value="1"/></properties>
    <testcase classname="cast" name="faulty of ./mine.so" time="0.026">
      <failure message="wrong value in y">FAIL cast on faulty of ./mine.so: 1 of 1 case, drawn from seed 0, with huge pitches (0.0 s)
     32 elements in all, up to 2x16; 0% of cases span several thread blocks; 1 of 1 kernel variants ran
     stopped early: --fail-fast was given

FINDING cast on faulty of ./mine.so: wrong value in y
  case      rows=2 cols=16 dtype=f32 to=e4m3 overflow=saturate round=up
  layout    x has rows of 64 bytes, 17179869248 apart
  layout    y has rows of 16 bytes, 4294967312 apart
  data      x has 32 non-zero elements: see the saved case
  element   y[0, 3]
  input     x[0, 3] = 0xe52b3be6 (-5.053935e+22)
  expected  0xfe (-448)
  actual    0xbe (-1.75)
  hint      it passes at a smaller size: suspect an offset or a count that is held in 32 bits
  pattern   none found (1 of 32 elements)
  seen in   case 1 of seed 0, with huge pitches (2x16); not shrunk
  replay    lastbit replay huge-pitch/cast-wrong-value-d17a169e02.json --plugin ./mine.so --backend faulty
</failure>
    </testcase>
    <testcase classname="not run" name="over 2^31 elements on faulty of ./mine.so: that needs a device">
      <skipped message="over 2^31 elements on faulty of ./mine.so: that needs a device"/>
    </testcase>
  </testsuite>
</testsuites>
