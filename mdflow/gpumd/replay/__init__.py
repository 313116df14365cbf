"""Run a GPUMD input folder on the native engine, for `mdflow md`."""
