#!/bin/sh
# A reviewer for the random days. A function that subtracts is a defect. It prints the added lines
# that its prompt showed, and the defects that it reports. The caller sets `mood`.
mood=${mood:?}
if [ "$mood" = fails ]; then
    echo 'the provider hung up' >&2
    exit 1
fi
echo "MOOD $mood" >&2

awk -v mood="$mood" '
/^\+\+\+ b\// { file = substr($2, 3) }
/^\+f[0-9]+\(\)/ {
    line = substr($0, 2)
    print "SAW " line > "/dev/stderr"
    if (line !~ / - / || mood !~ /^(rejects|proves|crashes)$/) next
    number = substr(line, 2) + 0
    print "REPORTED " number > "/dev/stderr"
    printf "### [high] f%d() subtracts its argument\n", number
    printf "- file: %s\n- evidence: `%s`\n", file, line
    found = 1
    if (mood != "proves") next
    mended = line
    sub(/ - /, " + ", mended)
    printf "- proof:\n  ```sh\n  . ./%s; [ \"$(f%d 1)\" = %d ]\n  ```\n", file, number, number + 1
    printf "- patch:\n  ```diff\n  -%s\n  +%s\n  ```\n", line, mended
}
END {
    if (!found) print "NO_FINDINGS"
    if (mood !~ /^(open|fixed|withdrawn)$/) exit
    print "\n## Answers"
    count = split(ENVIRON["PIDEX_LANE_ASKED"], asked, " ")
    for (at = 1; at <= count; at++) printf "- %s: %s: I have looked again.\n", asked[at], mood
}' >"$PIDEX_LANE_ARTIFACT"

[ "$mood" != crashes ]
