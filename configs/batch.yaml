# A batch job that shares its machine: download, crunch, write.

# Take all CPUs that the container allows, unless the environment says otherwise.
cpus: ${BATCH_CPUS:-auto}

pools:
  # A download waits nine times as long as it computes, so ten threads keep one CPU busy.
  download:
    type: io
    wait_time: 90ms
    compute_time: 10ms
    queue_capacity: 4 * cpus
    rejection: caller-runs

  # Deep recursion, on one thread for each core.
  crunch:
    type: fork-join
    size: physical_cpus
    stack_size: 16MiB
    task_limit: 1h
    # On Linux, give way to everything else on the machine:
    # nice: 10

  # Urgent previews first. Half of one CPU is still one thread.
  thumbnails:
    type: fixed
    size: cpus / 2
    queue: priority
    queue_capacity: unbounded

  write:
    type: single
    queue_capacity: 64
    rejection: block
