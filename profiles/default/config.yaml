# A failed job's message is in its log.
show-failed-logs: true
rerun-incomplete: true
# The default solves an integer program at every step, which takes longer than most jobs.
scheduler: greedy
quiet: [host, reason]
