# Your cluster. As it stands, jobs run on CPUs in the default partition.
# Check your edits with: mdflow doctor --submit

# account: my-allocation
# qos: normal
# cpu_partition: standard
# gpu_partition: gpu          # naming one makes `device: auto` ask for a GPU
# gpu_type: v100-32           # as in --gres=gpu:v100-32:1
# gpu_gres: shard:4           # the whole of --gres, if gpu_type is not enough
# gpu_constraint: a100|h100   # as in --constraint
# sbatch_options: [--reservation=course, --exclude=node7]
# modules: [cuda/12.4]        # loaded in each job
# gpumd: /opt/gpumd/gpumd     # for `engine: gpumd`, if it is not on PATH in a job
# nep: /opt/gpumd/nep         # the same for GPUMD's trainer

# Where CPU and GPU jobs differ. An account or QOS here replaces the one above; options are added.
# cpu_account: my-allocation
# gpu_account: my-allocation-gpu
# cpu_qos: normal
# gpu_qos: gpu
# cpu_constraint: milan
# cpu_sbatch_options: [--hint=nomultithread]
# gpu_sbatch_options: [--gres-flags=enforce-binding]

# `mdflow run --submit` makes the controller a CPU job of one core. These options go last.
# controller_sbatch_options: [--partition=long, --time=7-0]

max_hours: 24                 # for one job; a longer run goes on in further jobs
max_jobs: 100                 # queued or running at once
cores_per_job: 8              # the most that a CPU job asks for
atoms_per_gpu_job: 200000     # runs share a GPU up to this many atoms

# Assumed speeds, which size the time requests. `mdflow bench`, run on a compute node with your
# potential, prints the line to put here. Each run's log.txt also gives its speed.
cpu_atom_steps_per_s: 2e5     # for one core
gpu_atom_steps_per_s: 5e6     # for one GPU, summed over the replicas that share it
