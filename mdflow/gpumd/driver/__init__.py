"""Run a study's MD with the GPUMD program, behind the native engine's interface."""
