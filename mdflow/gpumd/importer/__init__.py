"""Read folders that GPUMD has finished, for `mdflow import`."""
