#!/bin/sh
# Say what pidexd will make of this lane's review: check [DRAFT]
#
# DRAFT is a file, or - for standard input, to check in place of the lane's artifact.
# The exit status is 0 if all is in order, and 1 if not.

PATH=/usr/bin:/bin:$PATH
mailbox=${0%/*}
artifact=@ARTIFACT@
draft=${1:-$artifact}

if [ "$draft" != - ] && [ ! -f "$draft" ]; then
  echo "There is nothing to check: write your review to $draft, or give - and pipe it in."
  exit 1
fi
cat -- "$draft" >"$mailbox/draft.$$" && mv -f "$mailbox/draft.$$" "$mailbox/draft" || exit 1

# Each call adds one byte. An answer says how many it has seen, so calls can overlap.
echo >>"$mailbox/asked" || exit 1
asked=$(wc -c <"$mailbox/asked")
tries=0
while [ $tries -lt 1500 ]; do
  if [ -f "$mailbox/answer" ]; then
    {
      read -r seen status
      if [ "$seen" -ge "$asked" ]; then
        cat
        exit "$status"
      fi
    } <"$mailbox/answer"
  fi
  tries=$((tries + 1))
  sleep 0.1 2>/dev/null || sleep 1
done
echo "The checker gave no answer. Finish your review without it."
exit 1
