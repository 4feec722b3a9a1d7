"""A stand-in for the CUDA driver, beneath the real CuPy.

CuPy's own Python and Cython run unchanged, and NVRTC compiles its kernels and ours. Their PTX is
translated to C and runs on the host, one GPU thread after another. cuBLAS, Thrust and cuRAND are
NumPy, and CUB is off. Every launch and copy goes through the simulation's happens-before checker.

So this shows CuPy's real arithmetic, allocations and choice of device. It is not a GPU: it shows
nothing about speed, overlap, NCCL, or the last bits of the hardware's approximate functions.
"""
