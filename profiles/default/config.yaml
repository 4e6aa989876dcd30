# A failed job's message is in its log.
show-failed-logs: true
rerun-incomplete: true
# The default solves an integer program at every step, which takes longer than most jobs.
scheduler: greedy
quiet: [host, reason]
# Snakemake 9.27 wakes once in this timespan for every job that has ever finished. At the default of one second, that
# takes a quarter of a core late in a full campaign.
max-jobs-per-timespan: 1000/5s
