/* A libcuda.so.1 that prints what reaches it. Its one "kernel" doubles an array's first number,
   and it can make only one graph. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { SUCCESS = 0, OUT_OF_MEMORY = 2 };
enum { CONTEXT = 1, MODULE, FUNCTION, STREAM, GRAPH, EXECUTABLE };
enum { THREADS = 39, MAJOR = 75, MINOR = 76, REGISTERS = 82, BLOCKS = 106 };
#define SAY(...) (printf(__VA_ARGS__), puts(""), fflush(stdout), SUCCESS)

int cuInit(unsigned flags) { return SUCCESS; }
int cuDriverGetVersion(int *version) { return *version = 13000, SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, SUCCESS; }
int cuDeviceGetName(char *name, int room, int device) { return strcpy(name, "Stub"), SUCCESS; }
int cuDeviceTotalMem(size_t *bytes, int device) { return *bytes = 80e9, SUCCESS; }
int cuDevicePrimaryCtxRetain(long *context, int device) { return *context = CONTEXT, SUCCESS; }
int cuCtxSetCurrent(long context) { return SAY("context %ld", context); }
int cuCtxSynchronize(void) { return SAY("wait"); }
int cuModuleGetFunction(long *entry, long module, char *name) { return *entry = FUNCTION, SUCCESS; }
int cuStreamBeginCapture(long stream, int mode) { return SAY("capture %ld mode %d", stream, mode); }
int cuStreamEndCapture(long stream, long *graph) { return *graph = GRAPH, SUCCESS; }
int cuGraphLaunch(long graph, long stream) { return SAY("replay %ld on %ld", graph, stream); }
int cuStreamDestroy(long handle) { return SAY("destroy %ld", handle); }
int cuGraphDestroy(long handle) { return SAY("destroy %ld", handle); }
int cuGraphExecDestroy(long handle) { return SAY("destroy %ld", handle); }

int cuDeviceGetAttribute(int *value, int key, int device) {
  int table[256] = {[MAJOR] = 8, [MINOR] = 6, [THREADS] = 1536, [BLOCKS] = 16, [REGISTERS] = 65536};
  return *value = table[key], SUCCESS;
}

int cuModuleLoadData(long *module, const char *image) {
  return *module = MODULE, SAY("load %.3s", image + 1);
}

int cuStreamCreate(long *stream, unsigned flags) {
  return *stream = STREAM, SAY("stream with flags %u", flags);
}

int cuGraphInstantiateWithFlags(long *executable, long graph, unsigned long long flags) {
  static int made;
  return *executable = EXECUTABLE, graph == GRAPH && !made++ ? SUCCESS : OUT_OF_MEMORY;
}

int cuLaunchKernel(long entry, unsigned x, unsigned y, unsigned z, unsigned block, unsigned block_y,
                   unsigned block_z, unsigned shared, long stream, void **parameters, void **extra) {
  if (!stream) **(long **)parameters[4] *= 2;
  return SAY("launch %ld as %ux%u of %u on %ld", entry, x, y, block, stream);
}

int cuGetProcAddress_v2(char *name, void **address, int version, unsigned long flags, int *status) {
  if (status) *status = SUCCESS;
  return *address = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name), SUCCESS;
}
