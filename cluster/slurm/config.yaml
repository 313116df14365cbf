# Run a study under SLURM. Your cluster's settings go in site.yaml, beside this file.
snakefile: ../../workflows/Snakefile
executor: slurm
# max_jobs in site.yaml is the limit.
jobs: unlimited
keep-going: true
retries: 2
scheduler: greedy
quiet: [rules, host]
latency-wait: 60
# The shortest pause between two calls of squeue. It grows to 30 s while nothing changes.
slurm-init-seconds-before-status-checks: 2
# mdflow decides what is up to date, and its own locks die with their process.
nolock: true
rerun-incomplete: true
rerun-triggers: [mtime]
drop-metadata: true
