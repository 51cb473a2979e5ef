# A web service. See what it comes to on the machine you deploy to:
#   poolworks check configs/service.yaml --cpus 16

pools:
  # Reads requests and writes responses. When it is full, refuse at once: a quick 503 beats a slow 200.
  network:
    type: io
    size: max(8, 2 * cpus)
    queue_capacity: 1000
    rejection: abort
    task_limit: 30s

  # Splits heavy requests over all cores, and serves the free join, scope and parallel loops.
  compute:
    type: fork-join
    global: true
    task_limit: 5s

  # One thread for each database connection: more would only wait.
  database:
    type: fixed
    size: ${DB_CONNECTIONS:-20}
    queue_capacity: 200
    workload: io

  # Cache expiry and health checks. After a pause, one run is enough.
  timers:
    type: scheduled
    missed_ticks: skip
    delayed_after_shutdown: false # a distant timer must not hold up shutdown

  # Entries are written in order, and a writer waits rather than lose one.
  audit:
    type: single
    rejection: block

# Each pool drains before those that it hands work to.
shutdown_order: [timers, network, compute, database, audit]

# Logs slow tasks, full queues, and pools that do the wrong kind of work.
watchdog: true
