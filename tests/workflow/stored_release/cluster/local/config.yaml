# Run a study on this machine.
snakefile: ../../workflows/Snakefile
cores: all
resources:
  local_gpus: 1
keep-going: true
retries: 2
scheduler: greedy
quiet: [rules, host]
# mdflow decides what is up to date, and its own locks die with their process.
nolock: true
rerun-incomplete: true
rerun-triggers: [mtime]
drop-metadata: true
