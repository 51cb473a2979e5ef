# A log pipeline: receive, parse, ship. The stages drain in the order in which they stand here.

# A stage that is full makes the one before it wait, so memory stays bounded and no line is lost.
x-stage: &stage
  queue_capacity: 512
  rejection: block

pools:
  # Sends half-filled batches on. Its own thread only keeps time.
  flush:
    type: scheduled
    run_on: ship

  # One thread for each open connection.
  receive:
    type: cached
    max_size: 256
    keep_alive: 30s
    task_limit: never

  parse:
    <<: *stage
    type: cpu

  # Six uploads at a time, and eight while the queue is full.
  ship:
    <<: *stage
    type: custom
    core_size: 6
    max_size: 8
    keep_alive: 60s
    workload: io

  # Samples for a live view, where only the newest matter.
  tail: { type: single, queue_capacity: 100, rejection: discard-oldest }

watchdog:
  window: 30s # bursts are normal: report a queue only once it has been full this long
  repeat: 5m
