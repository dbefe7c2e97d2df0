// CUPTI in miniature, linked against fake.c. Like CUDA 12's, it knows the ids below 784.
//
//   -DLOG="path"  gets a line when it is loaded, and for each attempt to subscribe or unsubscribe
//   FAKE_SUBSCRIBE=code, FAKE_ENABLE=code  in the environment, fail that call
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { DRIVER_DOMAIN = 1, IDS = 784, INVALID_PARAMETER = 1, TAKEN = 39 };

typedef struct { int site; const char *name; const void *params; } call;
typedef void (*callback)(void *user, int domain, unsigned id, const call *);

extern void (*fake_observer)(unsigned id, const uintptr_t *params);

static callback subscriber;
static void *user;
static bool enabled[IDS];

static void note(const char *what) {
  FILE *log = fopen(LOG, "a");
  fprintf(log, "%s\n", what);
  fclose(log);
}

static int planted(const char *variable) { return atoi(getenv(variable) ?: "0"); }

__attribute__((constructor)) static void on_load(void) { note("load"); }

// The subscriber hears of a call as it is entered, and again as it is left.
static void observe(unsigned id, const uintptr_t *params) {
  for (int site = 0; site < 2 && enabled[id]; site++) subscriber(user, DRIVER_DOMAIN, id, &(call){site, "", params});
}

int cuptiSubscribe(void **handle, callback f, void *data) {
  note("subscribe");
  int code = subscriber ? TAKEN : planted("FAKE_SUBSCRIBE");
  if (!code) *handle = &subscriber, subscriber = f, user = data, fake_observer = observe;
  return code;
}

int cuptiUnsubscribe(void *handle) { return note("unsubscribe"), subscriber = NULL, fake_observer = NULL, 0; }

int cuptiEnableCallback(unsigned on, void *handle, int domain, unsigned id) {
  if (handle != &subscriber || domain != DRIVER_DOMAIN || id >= IDS) return INVALID_PARAMETER;
  return enabled[id] = on, planted("FAKE_ENABLE");
}

int cuptiGetResultString(int code, const char **name) {
  return code == TAKEN ? *name = "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED", 0 : INVALID_PARAMETER;
}
