// libcu++ defines many of the same macros, in other words. The warnings would bury any real error.
#ifdef __CUDACC_RTC__
#pragma nv_diag_suppress 47
#endif
