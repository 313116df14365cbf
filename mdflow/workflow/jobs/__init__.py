"""The description of a job, and the job that runs MD."""
