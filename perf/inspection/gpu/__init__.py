"""Execute the PTX that Triton compiles for sm_90 on a CPU, with every memory access checked and counted."""
