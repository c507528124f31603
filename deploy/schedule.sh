#!/bin/sh
# Run `healthlib alert` now and on every hour, and `healthlib digest` once a day or a week, from DIGEST_HOUR on.
# cron would need root, and would not pass the environment on.

case "${DIGEST:=weekly}" in
  daily) days=1 period=%F ;;
  weekly) days=7 period=%G-W%V ;;
  never) days= ;;
  *) echo "DIGEST is '$DIGEST'. Set it to daily, weekly or never." >&2; exit 2 ;;
esac
case "${DIGEST_HOUR:=8}" in
  [0-9] | [01][0-9] | 2[0-3]) ;;
  *) echo "DIGEST_HOUR is '$DIGEST_HOUR'. Set it to an hour from 0 to 23." >&2; exit 2 ;;
esac

# A shell acts on a signal only once a command in the foreground has ended.
run() { "$@" & wait $!; }
trap 'kill $! 2>/dev/null; wait; exit 0' TERM INT

while true; do
  hour=$(date +%H)
  [ -n "$days" ] && current=$(date "+$period")
  run healthlib alert
  if [ -n "$days" ] && [ "$hour" -ge "$DIGEST_HOUR" ] && [ "$current" != "$(cat .last-digest 2>/dev/null)" ]; then
    # Noted whatever comes of it: a second try would repeat it on the channels that took it.
    echo "$current" > .last-digest && run healthlib digest --days "$days"
  fi
  run sleep $((3600 - $(date +%s) % 3600))
done
