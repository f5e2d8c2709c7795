# Run one lane: MARK GRACE PROMPT_BYTES OTHER_PROGRAM PROGRAM [ARGUMENT...]
#
# The daemon holds stdin open for as long as the lane may run. Its end is the one signal that
# arrives even when the daemon is killed.

mark=$1 grace=$2 prompt_bytes=$3 other_program=$4
shift 4
if [ -n "$other_program" ] && ! command -v "$1" >/dev/null; then
  shift
  set -- "$other_program" "$@"
fi

watch_daemon() {
  trap '' TERM INT HUP
  read -r _
  # Not before: the default action ends `read` at once, while a trap lets `sleep` be reaped.
  trap exit USR1
  signal_marked "$mark" TERM
  read_clock
  patience=$((now + grace))
  while kill -0 $$; do
    read_clock
    [ "$now" -lt "$patience" ] || signal_marked "$mark" KILL
    pause
  done
  kill_marked "$mark"
}

if ! (set_mark "$mark" && has_mark "$mark" /proc/self); then
  echo "the container does not let a lane's processes be marked (ulimit on file locks)" >&2
  exit 125
fi
find_spare || exit 125
home=$spare/pidexd-$mark
mkdir -m 700 "$home" "$home/tmp" || exit 125
trap : TERM INT HUP PIPE

status=125
echo
if read -r _ && head -c "$prompt_bytes" >"$home/prompt" &&
  [ "$(wc -c <"$home/prompt")" -eq "$prompt_bytes" ]; then
  exec 3<&0
  watch_daemon <&3 >/dev/null 2>&1 &
  watcher=$!
  (set_mark "$mark" && export TMPDIR="$home/tmp" && exec "$@") <"$home/prompt" 3<&-
  status=$?
  kill_marked "$mark"
  kill -s USR1 $watcher 2>/dev/null
  wait $watcher 2>/dev/null
else
  echo "the prompt could not be stored in $home" >&2
fi
# Tells whoever judges this lane late that newer changes are somebody else's.
rm -f "$spare/pidexd-ended"
echo "$mark" >"$spare/pidexd-ended"
remove_home "$mark"
[ -z "$PIDEX_LANE_CHECK" ] || rm -rf "${PIDEX_LANE_CHECK%/check}"
exit $status
