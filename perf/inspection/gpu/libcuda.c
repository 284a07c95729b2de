// A stand-in for libcuda.so.1: an H100, as far as Triton's driver asks. It has only what a launch calls.

enum { MOST_THREADS = 0, MOST_SHARED_MEMORY = 97 };

// Each thread has its own receiver. With none, a launch does nothing.
static _Thread_local void (*receiver)(void *config, void **parameters);

void receive_launches(void *function) { receiver = function; }

int cuLaunchKernelEx(void *config, void *function, void **parameters, void **extra) {
    if (receiver) receiver(config, parameters);
    return 0;
}

int cuPointerGetAttribute(void **out, int attribute, void *pointer) { *out = pointer; return 0; }
int cuDeviceGetAttribute(int *out, int attribute, int device) {
    *out = attribute == MOST_SHARED_MEMORY ? 232448 : 32;
    return 0;
}
int cuFuncGetAttribute(int *out, int attribute, void *function) {
    *out = attribute == MOST_THREADS ? 1024 : 0;
    return 0;
}
int cuCtxGetCurrent(long *out) { *out = 1; return 0; }
int cuModuleLoadData(long *out, void *image) { *out = 1; return 0; }
int cuModuleGetFunction(long *out, void *module, char *name) { *out = 1; return 0; }
int cuDeviceGet(int *out, int ordinal) { *out = ordinal; return 0; }
int cuDriverGetVersion(int *out) { *out = 13000; return 0; }
int cuCtxSetCurrent() { return 0; }
int cuDevicePrimaryCtxRetain() { return 0; }
int cuFuncSetAttribute() { return 0; }
int cuFuncSetCacheConfig() { return 0; }
int cuGetErrorString() { return 0; }
int cuModuleUnload() { return 0; }
