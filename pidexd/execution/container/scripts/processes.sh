# Find and end a lane's processes. These scripts run under dash, bash and busybox.
#
# A container's user can make no namespace or cgroup, so a lane is marked by its limit on file
# locks. Linux ignores that limit, and every descendant inherits it, whatever its parent, session
# or environment. Only built-ins are needed, since a lane may have used up the container's pids.

set_mark() {
  ulimit -x "$1" 2>/dev/null || ulimit -w "$1"
}

# has_mark MARK /proc/PID
has_mark() {
  while read -r _ kind what _ hard _; do
    if [ "$kind $what" = "file locks" ]; then
      [ "$hard" = "$1" ]
      return
    fi
  done 2>/dev/null <"$2/limits"
  return 1
}

# signal_marked MARK SIGNAL: succeeds if one of them was still alive.
signal_marked() {
  none_alive=1
  for process in /proc/[0-9]*; do
    has_mark "$1" "$process" || continue
    # A sandbox's first process reaps nothing, so an orphan stays as a zombie.
    line=
    read -r line 2>/dev/null <"$process/stat"
    case ${line##*) } in Z\ * | X\ *) ;; *) none_alive=0 ;; esac
    kill -s "$2" "${process#/proc/}" 2>/dev/null
  done
  return $none_alive
}

# Sets `now`, in hundredths of a second.
read_clock() {
  read -r now _ </proc/uptime
  now=${now%.*}${now#*.}
}

pause() {
  # A failed fork would otherwise end the shell.
  command eval 'sleep 0.05 || sleep 1' 2>/dev/null
}

# kill_marked MARK: fails if one of them is still there after five seconds.
kill_marked() {
  read_clock
  give_up=$((now + 500))
  # Twice, since a process may fork and exit while the list is being read.
  while signal_marked "$1" KILL || signal_marked "$1" KILL; do
    read_clock
    [ "$now" -lt "$give_up" ] || return 1
  done
}

# Sets `spare` to a writable folder outside the workspace.
find_spare() {
  for spare in /tmp /dev/shm; do
    [ -d $spare ] && [ -w $spare ] && return
  done
  echo "neither /tmp nor /dev/shm is writable in the container" >&2
  return 1
}

# remove_home MARK
remove_home() {
  set -- "$spare/pidexd-$1"
  rm -rf "$1" 2>/dev/null || { chmod -R u+rwX "$1" && rm -rf "$1"; }
}
