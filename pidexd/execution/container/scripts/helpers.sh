# What the daemon asks of a container. It sends one `answer` line for each question, and has set
# `boundary` to a random word that no file holds.

export LC_ALL=C TZ=UTC0
unset CDPATH
root=$(pwd -P)

# answer STDIN FUNCTION [ARGUMENT...]
answer() {
  input=$1
  shift
  { complaints=$(printf %b "$input" 2>/dev/null | "$@" 2>&1 >&3 3>&-); } 3>&1
  printf '%s=%s %s%s.' "$boundary" $? "$complaints" "$boundary"
}

# with_program PROGRAM COMMAND...
with_program() {
  command -v "$1" >/dev/null || return 127
  shift
  "$@"
}

# enter FOLDER [create]: one name at a time, following no link.
enter() {
  rest=$1/
  while [ -n "$rest" ]; do
    name=${rest%%/*} rest=${rest#*/}
    if [ -L "./$name" ] || { [ -e "./$name" ] && [ ! -d "./$name" ]; }; then
      echo "$PWD/$name is a link or a file; pidexd writes artifacts only into a real folder" >&2
      return 1
    fi
    [ -d "./$name" ] || [ -z "$2" ] || mkdir "./$name" || return
    cd -P "./$name" || return
  done
}

# Each of these takes a path, and sets `file` to the name under which to read it.
reach_anywhere() {
  case $1 in /*) file=$1 ;; *) file=$root/$1 ;; esac
}

reach_without_links() {
  file=$root/$1
  cd -P "${file%/*}" 2>/dev/null && [ "$PWD" = "${file%/*}" ] && [ ! -L "$file" ]
}

reach_within_workspace() {
  reach_without_links "$1" && return
  [ -f "$file" ] && file=$(realpath "$file") || return
  case $file in "$root"/*) ;; *) return 1 ;; esac
}

# read_files REACH LIMIT PATH...: a section for each, empty unless it is a readable regular file.
read_files() {
  reach=$1 limit=$2
  shift 2
  for path do
    if "reach_$reach" "$path" && [ -f "$file" ] && [ -r "$file" ]; then
      printf +
      head -c "$limit" "$file" || [ ! -e "$file" ] || return
    fi
    printf %s- "$boundary"
  done
}

# kinds PATH...: a line for each.
kinds() {
  for path do
    reach_anywhere "$path"
    if [ ! -e "$file" ] && [ ! -L "$file" ]; then echo absent
    elif [ -d "$file" ]; then echo folder
    elif [ -f "$file" ]; then echo file
    else echo other
    fi
  done
}

# list FIND_ARGUMENT...: no path holds two slashes, so they end a record.
list() {
  {
    faults=$({ find "$@" -exec stat -c '%f %s %h %i %Y %z %n//' {} + || echo "status $?" >&2; } \
      2>&1 >&3)
  } 3>&1
  # A folder that is closed to the container's user, or a file that has just gone, is no fault.
  printf %s "$faults" |
    grep -v -e ': Permission denied$' -e ': No such file or directory$' -e '^status 1$' >&2
  [ $? -eq 1 ]
}

# list_in FOLDER FIND_ARGUMENT...
list_in() {
  reach_anywhere "$1"
  shift
  cd "$file" && list . "$@"
}

digests() {
  printf './%s\0' "$@" | xargs -0 sha256sum 2>/dev/null
  return 0
}

# publish FOLDER NAME [replace]
publish() {
  enter "$1" create || return
  draft=./.pidexd-draft.tmp
  if [ -e "./$2" ] || [ -L "./$2" ]; then
    [ -n "$3" ] || return 17
  fi
  rm -f $draft
  (set -C && cat >$draft) && mv -f -T $draft "./$2" && return
  rm -f $draft
  return 1
}

# withdraw FOLDER NAME. A folder stays: a lane may have moved files into it.
withdraw() {
  enter "$1" && rm -f "./$2"
}

# folder_for_programs NAME: a path for a new folder. Docker lets nothing in a tmpfs be run.
folder_for_programs() {
  for parent in /var/tmp /cache /tmp /dev/shm; do
    if echo '#!/bin/sh' >"$parent/$1" && chmod 700 "$parent/$1" && "$parent/$1"; then
      rm -f "$parent/$1" && printf %s "$parent/$1"
      return
    fi
    rm -f "$parent/$1"
  done
  return 1
}

# install_checker FOLDER PROGRAM
install_checker() {
  rm -rf "$1" && mkdir -m 700 "$1" && : >"$1/asked" &&
    printf %s "$2" >"$1/check" && chmod 700 "$1/check"
}

# wait_for_call FOLDER SEEN: a byte for each call, once there are more than SEEN, or after a while.
wait_for_call() {
  tries=0
  while [ $tries -lt 20 ] && [ -f "$1/asked" ] && [ "$(wc -c <"$1/asked")" -le "$2" ]; do
    tries=$((tries + 1))
    sleep 0.25 2>/dev/null || sleep 1
  done
  [ ! -f "$1/asked" ] || head -c 4096 "$1/asked"
}

# read_draft FOLDER LIMIT
read_draft() {
  [ ! -f "$1/draft" ] || head -c "$2" "$1/draft"
}

# answer_call FOLDER
answer_call() {
  cd "$1" && rm -f next && (set -C && cat >next) && mv -f -T next answer
}

end_lane() {
  if ! kill_marked "$1"; then
    echo "the lane's processes could not be ended" >&2
    return 1
  fi
  find_spare && remove_home "$1"
  return 0
}

# lane_end_time MARK
lane_end_time() {
  find_spare && [ -f "$spare/pidexd-ended" ] && read -r ended <"$spare/pidexd-ended" &&
    [ "$ended" = "$1" ] && stat -c %z "$spare/pidexd-ended"
  return 0
}

# When the container's first process started, which tells one start from the next.
first_process_start() {
  read -r line </proc/1/stat || return 0
  set -- ${line##*) }
  echo "${20}"
}
