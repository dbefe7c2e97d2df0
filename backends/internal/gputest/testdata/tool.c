// A profiler in miniature: both an NVTX tool and ROCTx. It writes each range to LOG.
//
//   -DDECLINE  refuses to attach
//   -DIDLE     attaches, but takes no ranges
#include <stdint.h>
#include <stdio.h>

static uint64_t last = UINT64_C(1) << 32;  // an id needs all its bits

uint64_t roctxRangeStartA(const char *name) {
  FILE *log = fopen(LOG, "a");
  fprintf(log, "begin %lx %s\n", ++last, name);
  fclose(log);
  return last;
}

void roctxRangeStop(uint64_t range) {
  FILE *log = fopen(LOG, "a");
  fprintf(log, "end %lx\n", range);
  fclose(log);
}

typedef struct {
  size_t size;
  int (*module_table)(int module, void ****table, unsigned *size);
} callbacks;

int InitializeInjectionNvtx2(const callbacks *(*export_table)(uint32_t)) {
  void ***core;
  unsigned size;
  if (!export_table(1)->module_table(1, &core, &size) || size <= 7) return 0;
#ifndef IDLE
  *core[5] = roctxRangeStartA;
  *core[7] = roctxRangeStop;
#endif
#ifdef DECLINE
  return 0;
#endif
  return 1;
}
