"""Recording kernels as a tape of primitive array calls, and improving that tape."""
