"""GPUMD's input and output files, and running its folders on the native engine."""
