# Your cluster. As it stands, jobs run on CPUs in the default partition.
# Check your edits with: mdflow doctor --submit

# account: my-allocation
# qos: normal
# cpu_partition: standard
# gpu_partition: gpu          # naming one makes `device: auto` ask for a GPU
# gpu_type: a100              # as in --gres=gpu:a100:1
# gpu_constraint: a100_80gb   # as in --constraint
# modules: [cuda/12.4]        # loaded in each job
# gpumd: /opt/gpumd/gpumd     # for `engine: gpumd`, if it is not on PATH in a job
# nep: /opt/gpumd/nep         # the same for GPUMD's trainer

max_hours: 24                 # for one job; a longer run goes on in further jobs
max_jobs: 100                 # queued or running at once
cores_per_job: 8              # the most that a CPU job asks for
atoms_per_gpu_job: 200000     # replicas share a GPU up to this many atoms

# Assumed speeds, which size the time requests. Each run's log.txt gives the real one.
cpu_atom_steps_per_s: 2e5     # for one core
gpu_atom_steps_per_s: 5e6
