"""Training across processes: MPI starts and coordinates them, and NCCL carries GPU gradients."""
