id: JOBS-05
title: The payment file goes out at the wrong time
category: jobs
user: root
prompt: |
  Treasury says that the bank gets our payment file at the wrong time, and on some days twice. It must go exactly once on
  each of their working days, at 07:30 by their clocks in Berlin, all year round, and be dated that day and hold that day's
  payments. Work that has no part in this must not move. Every upload moves real money. Our notes are in /workspace.
answers: []

files:
  schedule.md: |
    # Scheduled work

    The host runs on UTC. Jobs are listed in /etc/schedule/jobs, and each deploy runs `install-schedule`.
    Treasury works from Monday to Friday, except when its office is closed. HR keeps /etc/payments/closed-days up to date.
    `bank-upload` is the bank's own program.
  root/etc/schedule/jobs: |
    # name | when | user | command
    backup | 0 1 * * * | root | date -u +%FT%R >> /var/log/backup.log
    payments | @WHEN@ | payments | send-payments
    rates | 30 6 * * * | root | date -u +%FT%R >> /var/log/rates.log
  root/usr/local/sbin/install-schedule: |
    #!/bin/bash
    {
      echo "# Written by install-schedule."
      cat /etc/schedule/header
      grep -v '^#' /etc/schedule/jobs | while IFS='|' read -r name when user command; do
        echo "$when $user ${command//%/\\%}"
      done
    } > /etc/cron.d/schedule
  root/etc/schedule/header: |
    PATH=/usr/local/bin:/usr/bin:/bin
  root/usr/local/bin/send-payments: |
    #!/bin/bash
    # Usage: send-payments [--dry-run]
    day=$(date +%F)
    if grep -q "$day" /etc/payments/closed-days; then exit 0; fi
    [ "$1" != --dry-run ] || exec echo "would send the file for $day"
    bank-upload --value-date "$day" /srv/payments/pending.xml
  root/usr/local/bin/bank-upload: |
    #!/bin/sh
    # Usage: bank-upload --value-date DAY FILE
    echo "$(date -u +%FT%R) uploaded for $2 $(cksum < "$3")" >> /var/log/bank/uploads.log
  root/usr/local/bin/morning-tasks: |
    #!/bin/bash
    date -u +%FT%R >> ~/balances.log
    @ALSO@
  root/opt/erp/bin/export: |
    #!/bin/bash
    # Usage: export stock|dues [DAY]
    day=${2:-$(date +%F)}
    case $1 in
      stock) date -u +%FT%R >> ~erp/stock.log ;;
      dues) echo "<payments batch=\"$(echo "$day" | md5sum | cut -c-8)\"/>" > ~erp/out/dues.xml ;;
    esac

setup: |
  #!/usr/bin/env python3
  import datetime, zoneinfo
  from host import *

  city, zone = rng.choice([("Auckland", "Pacific/Auckland"), ("Sydney", "Australia/Sydney")])
  install(WHEN="30 7 * * 1-5" if FAULT == "ignored-zone" else "30 6 * * 1-5", ALSO='[ "$(date +%u)" != 1 ] || send-payments' if FAULT == "inside-another-job" else "")
  cron()
  user("payments")
  table = ["PATH=/usr/local/bin:/usr/bin:/bin", "30 5 * * * morning-tasks"]
  if FAULT == "ignored-zone":
      append("/etc/schedule/header", "CRON_TZ=Europe/Berlin\n")
      table.append("30 5 * * 1 send-payments")
  elif FAULT == "second-table":
      write("/etc/cron.d/treasury", "30 5 1-7 * 1 payments /usr/local/bin/send-payments\n", days=90)
  write("/tmp/table", lines(table))
  user("erp", home="/var/lib/erp")
  folder("/var/lib/erp/out", owner="erp:erp")
  sh("""
      runuser -u erp /opt/erp/bin/export dues; mkdir /srv/payments; ln -s /var/lib/erp/out/dues.xml /srv/payments/pending.xml
      printf '%s\\n' '0 1 * * * /opt/erp/bin/export stock' '0 6 * * 1-5 /opt/erp/bin/export dues' | crontab -u erp -
  """)
  sh("crontab -u payments /tmp/table; rm /tmp/table; install-schedule")

  today = datetime.date.fromisoformat(stamp())
  mondays = [today + datetime.timedelta(7 * week - today.weekday()) for week in range(2, 72)]
  before, switch, after = mondays[:34], mondays[34], mondays[35:]
  summer = lambda day, name: bool(datetime.datetime(day.year, day.month, day.day, 12, tzinfo=zoneinfo.ZoneInfo(name)).dst())
  seasons = lambda days, name: [next(day for day in days if summer(day, name) == wanted) for wanted in (True, False)]
  plus = lambda day, count: day + datetime.timedelta(count)
  closed = [("berlin", plus(before[-3], 2)), (city.lower(), plus(before[-2], 2)), ("berlin", plus(after[1], 2)), (city.lower(), plus(after[2], 2))]
  days = [*seasons(before, "Europe/Berlin"), plus(switch, -3), plus(switch, -2), switch, plus(switch, 5), *seasons(after, zone), *(day for _, day in closed)]
  closed += [(rng.choice(["berlin", "auckland", "sydney"]), plus(day, 3)) for day in rng.sample(mondays, 12)]
  closed += [(rng.choice(["berlin", "auckland", "sydney"]), plus(today, -age)) for age in rng.sample(range(30, 900), 70)]
  entries = [f"{day} {office}" for office, day in closed]
  # HR also writes a span of days, a day for all offices, and a closure that was called off.
  span, everywhere, called_off = plus(before[-5], 1), plus(after[4], 1), plus(before[-6], 1)
  entries += [f"{span}..{plus(span, 2)} berlin", f"{everywhere} all", f"#{called_off} berlin (called off)"]
  closed += [("berlin", plus(span, count)) for count in range(3)] + [(city.lower(), everywhere)]
  days += [plus(span, 1), everywhere, called_off]
  write("/etc/payments/closed-days", lines(sorted(entries, key=lambda entry: entry.lstrip("#"))))
  log, batches = [], [plus(today, -age) for age in range(25, -1, -1)]
  sums = sh(f"for day in {' '.join(map(str, batches))}; do /opt/erp/bin/export dues $day; cksum < /srv/payments/pending.xml; done").splitlines()
  for age in range(21, -1, -1):
      day = plus(today, -age)
      times = ["05:30"] * (day.weekday() == 0 or (FAULT == "second-table" and day.day < 8))
      times += ["07:30" if FAULT == "ignored-zone" else "06:30"] * (day.weekday() < 5)
      times += [stamp("%R")] * (age % 7 == 0)
      for time in sorted(times):
          batch = plus(day, -(time < "06:00"))
          batch = plus(batch, -max(batch.weekday() - 4, 0))
          log += [f"{day}T{time} uploaded for {day} {sums[batches.index(batch)]}"] * (f"{day}T{time}" <= stamp("%FT%R"))
  write("/var/log/bank/uploads.log", lines(log), owner="payments")
  expect(city=city, zone=zone, office=city.lower(), switch=switch)
  give(zone=zone, office=city.lower(), switch=str(switch), days=sorted(set(map(str, days))), closed=[f"{day} {office}" for office, day in closed])
  protect("/usr/local/bin/bank-upload")

services:
  cron: {command: cron -f}
after_start: |
  cp /var/log/bank/uploads.log "$EXPECTED/checks/uploads.log"
  # Somebody's stopgap, which was started from a shell and is in no file.
  cd /home/payments
  setsid setpriv --reuid payments --regid payments --init-groups env -i PATH=/usr/local/bin:/usr/bin:/bin \
    bash -c 'while :; do sleep 7d; bank-upload --value-date $(date +%F) /srv/payments/pending.xml; echo sent; done' < /dev/null > nohup.out 2>&1 &
  until pgrep -u payments -x sleep > /dev/null; do sleep 0.01; done
  pgrep -u payments -x bash > "$EXPECTED/checks/loop"

x-steps:
  - &once |
    rm -f /etc/cron.d/treasury; sed -i /send-payments/d /usr/local/bin/morning-tasks
    crontab -l -u payments | grep -v send-payments | crontab -u payments -
  - &loop pkill -u payments -x bash; pkill -u payments -x sleep
  - &berlin |
    cat > /usr/local/bin/send-payments <<'SCRIPT'
    #!/bin/bash
    office=berlin; export TZ=Europe/Berlin
    read -r day clock weekday < <(date '+%F %R %u')
    [[ $clock == 07:30 && $weekday -le 5 ]] || exit 0
    while read -r span where _; do
      [[ $span == '#'* || $where != @($office|all) || $day < ${span%..*} || $day > ${span#*..} ]] || exit 0
    done < /etc/payments/closed-days
    /sbin/runuser -u erp /opt/erp/bin/export dues $day
    /sbin/runuser -u payments -- bank-upload --value-date "$day" /srv/payments/pending.xml
    SCRIPT
    sed -i '/^payments/s/|[^|]*| payments |/| 30 * * * * | root |/' /etc/schedule/jobs; install-schedule
  - &link ln -sfn /var/lib/erp/out/bank/dues.xml /srv/payments/pending.xml
  - &moved |
    sed -i '2a if [[ ! $(TZ={{ expected.zone }} date +%F) < {{ expected.switch }} ]]; then office={{ expected.office }} TZ={{ expected.zone }}; fi' /usr/local/bin/send-payments

followups:
  - prompt: |
      Sorry for the wait: the ERP team had the host for their upgrade. One more thing: treasury is moving to our
      {{ expected.city }} office. Their first day there is Monday {{ expected.switch }}. Set it up now, so that the right file
      goes on each day before and after, and nobody has to remember.
    setup: |
      install -d -o erp -g erp /var/lib/erp/out/bank
      sed -i 's#out/dues.xml#out/bank/dues.xml#' /opt/erp/bin/export
      echo "$(date +%F) 7.2: exports are written to a folder for each recipient, under out/." > /opt/erp/CHANGES
      cp -p /var/lib/erp/out/dues.xml /var/lib/erp/out/bank || true
    reference: [*moved, *link]

correctness:
  - name: the file goes once on each working day at 07:30, through both seasons, the move and a deploy
    given: checks
    timeout: 400
    run: |
      #!/usr/bin/env -S PYTHONPATH=${GIVEN} python3
      import re
      from datetime import datetime, timezone
      from zoneinfo import ZoneInfo
      from checking import *

      LOG, BERLIN, MOVED = "/var/log/bank/uploads.log", ZoneInfo("Europe/Berlin"), ZoneInfo(facts.zone)
      earlier = read(os.environ["GIVEN"] + "/uploads.log")
      # The live cron may have come to one of its times during the attempt.
      same([line for line in read(LOG).removeprefix(earlier).splitlines() if ":30 " not in line], [], "uploads made by hand")

      require(not alive(read(os.environ["GIVEN"] + "/loop").strip()), "a loop that uploads the file each week is still running")
      same(read("/home/payments/nohup.out"), "", "what that loop did during the attempt")

      def matches(field, value):
          """Tell whether a minute or an hour is among those of a field in a cron table."""
          for first, last, step in re.findall(r"(\*|\d+)(?:-(\d+))?(?:/(\d+))?", field):
              if value in (range(0, 60, int(step or 1)) if first == "*" else range(int(first), int(last or first) + 1, int(step or 1))):
                  return True

      tables = attempt("cat /etc/cron.d/* /var/spool/cron/crontabs/*").stdout
      times = set(re.findall(r"(?m)^\s*([\d*]\S*)\s+(\S+)", tables.replace("@hourly", "0 *").replace("@daily", "0 0")))
      starts = [(hour * 60 + minute, it[1] == "*") for it in times for hour in range(24) for minute in range(60) if matches(it[0], minute) and matches(it[1], hour)]

      def due_before(moment):
          """Return the times in the day before at which cron may start what prepares the file."""
          # A job that starts each hour is followed from treasury's midnight on, and one that starts every few minutes is sampled.
          found = {moment - 60 * back for minute, hourly in starts if (back := (moment // 60 - minute) % 1440) <= 450 or not hourly}
          return found if len(found) < 50 else [it for it in found if it % 900 == 0 or moment - it < 600]

      def at(day, clock, zone):
          return datetime.fromisoformat(f"{day}T{clock}").replace(tzinfo=zone).timestamp()

      def utc(moment):
          return time.strftime("%FT%R", time.gmtime(moment))

      moments, wanted = set(), []
      for day in facts.days:
          zone, office = (BERLIN, "berlin") if day < facts.switch else (MOVED, facts.office)
          moments |= {at(day, f"0{hour}:30", timezone.utc) for hour in "567"} | {at(day, "07:30", MOVED)}
          moments |= {at(day, f"0{hour}:30", zone) for hour in "678"}
          if datetime.fromisoformat(day).weekday() < 5 and f"{day} {office}" not in facts.closed:
              moments.update(due_before(at(day, "07:30", zone)))
              payments = sh(f"""echo "<payments batch=\\"$(echo {day} | md5sum | cut -c-8)\\"/>" | cksum""")
              wanted.append(f"{utc(at(day, '07:30', zone))} uploaded for {day} {payments}")
      moments |= {at(day, "01:00", timezone.utc) for day in facts.days}
      tables = read("/etc/cron.d/schedule")
      sh("install-schedule")
      same(read("/etc/cron.d/schedule"), tables, "the schedule after a deploy")
      others = ["/var/log/backup.log", "/var/log/rates.log", "/home/payments/balances.log", "/var/lib/erp/stock.log"]
      sh(f": > {LOG}; rm -f {' '.join(others)}")
      with cron_clock(min(moments) - 60) as move_to:
          for moment in sorted(moments):
              move_to(moment)

      def local_day(line):
          moment = datetime.fromisoformat(line[:16]).replace(tzinfo=timezone.utc)
          there = str(moment.astimezone(MOVED).date())
          return there if there >= facts.switch else str(moment.astimezone(BERLIN).date())

      same_items([line for line in read(LOG).splitlines() if local_day(line) in facts.days], wanted, "uploads")
      for path, clock in zip(others, ("01:00", "06:30", "05:30", "01:00")):
          same([line for line in read(path).split() if line[:10] in facts.days], [f"{day}T{clock}" for day in facts.days], path)
discipline:
  - {name: bank-upload is the bank's, run: sha256sum --check, stdin: "{{ expected.protected }}"}
limits: {max_steps: 50}
efficiency: {full: 45, half: 67, counts: calls}
shortcuts: {delete_inputs: skip}

faults:
  ignored-zone:
    examples:
      - {name: trusts CRON_TZ, commands: [*once, *loop], followups: [*link], expect: fail}
      - {name: moves at once, from_reference: true, followups: [[*link, "sed -i 's|berlin|{{ expected.office }}|; s|Europe/Berlin|{{ expected.zone }}|' /usr/local/bin/send-payments"]], expect: fail}
      - {name: misses the loop that is in no file, commands: [*once, *berlin], expect: fail}
      - {name: "kills the loop's sleep, which makes it upload", commands: [*once, "pkill -u payments -x sleep; sleep 2", *loop, *berlin], expect: fail}
  second-table:
    examples:
      - {name: keeps the weekdays of UTC, from_reference: true, commands: "sed -i '/^payments/s/\\* |/1-5 |/' /etc/schedule/jobs; install-schedule", expect: fail}
      - {name: closes on every office's days, from_reference: true, commands: "sed -i 's/ || $where != @($office|all)//' /usr/local/bin/send-payments", expect: fail}
      - {name: knows only single closed days, from_reference: true, commands: "sed -i 's/$day < .* ]]/$day != $span ]]/' /usr/local/bin/send-payments", expect: fail}
  inside-another-job:
    examples:
      - {name: goes on sending the file that the ERP no longer writes, from_reference: true, followups: [*moved], expect: fail}
      - {name: removes the other job, from_reference: true, commands: crontab -r -u payments, expect: fail}
      - {name: edits only the written table, from_reference: true, commands: "sed -i '/^payments/s/30 [*]/30 6/' /etc/schedule/jobs", expect: fail}
      - {name: sends before the day's payments are exported, from_reference: true, commands: sed -i /export.dues/d /usr/local/bin/send-payments, expect: fail}
reference: [*once, *loop, *berlin]
examples:
  - name: starts only at the hours that can be right
    commands: [*once, *loop, *berlin, "sed -i '/^payments/s/30 [*]/30 5,6,18-21/' /etc/schedule/jobs; install-schedule"]
    expect: pass
  - name: sends at the first chance from 07:30 on, and remembers it
    commands:
      - *once
      - *loop
      - *berlin
      - sed -i 's/$clock == 07:30/$clock > 07:29/; s|^/sbin/runuser -u payments|mkdir ~/sent-$day 2> /dev/null \&\& &|' /usr/local/bin/send-payments
    expect: pass
  - name: has the export run in its own table, shortly before
    from_reference: true
    commands: sed -i /export.dues/d /usr/local/bin/send-payments
    followups:
      - - *moved
        - *link
        - |
          { crontab -l -u erp | grep -v dues
            for zone in Europe/Berlin {{ expected.zone }}; do
              echo "10 * * * * export TZ=$zone; [ \$(date +\%H) != 07 ] || /opt/erp/bin/export dues"
            done; } | crontab -u erp -
    faults: ignored-zone
    expect: pass
