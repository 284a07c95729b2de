// Runs a SIMT kernel of the Ascend 950 on a CPU, with a coroutine for each thread.
// It checks each access for bounds and alignment. It does not look for races.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { WARP = 32, THREADS = 2048, STACK = 1 << 18, ARGUMENTS = 256, POISON = 0xA5 };
enum State { READY, AT_BARRIER, AT_SHUFFLE, DONE };

struct Span { uintptr_t start, end; };
// The first bad access. With no bytes, there was none.
struct Fault { int64_t address, bytes, is_store, is_shared, program, thread; };

static ucontext_t scheduler, contexts[THREADS];
static enum State states[THREADS];
static int me, inside, shuffled[THREADS], span_count;
static int64_t program;
static char shared[SHARED_BYTES] __attribute__((aligned(64))), elsewhere[256] __attribute__((aligned(256)));
static void (*entry)();
static const int64_t *arguments;
static const struct Span *spans;
static struct Fault *fault;

int64_t rt_program(void) { return program; }
int rt_core(void) { return program; }
int rt_thread(void) { return me; }
void *rt_shared(void) { return shared; }
// The entry function is called once for the program, and once more for each thread, which alone runs the body.
int rt_inside(void) { return inside; }

// The device library's part in dividing by a kernel's argument.
uint32_t _mlir_ciface_simt_umulhi_uint32_t(uint32_t a, uint32_t b) { return (uint64_t)a * b >> 32; }
uint32_t _mlir_ciface_simt_div_magic_shift_uint32_t(uint32_t d) { return d < 2 ? 0 : 32 - __builtin_clz(d - 1); }
uint32_t _mlir_ciface_simt_div_magic_mul_uint32_t(uint32_t d, uint32_t shift) {
  return d ? ((((uint64_t)1 << shift) - d) << 32) / d + 1 : 0;
}

// A bad access is noted and sent elsewhere, so that it fails a test and does not end the process.
void *rt_checked(void *pointer, int bytes, int is_store, int is_shared) {
  const struct Span own = {(uintptr_t)shared, (uintptr_t)shared + SHARED_BYTES}, *allowed = is_shared ? &own : spans;
  uintptr_t address = (uintptr_t)pointer;
  for (int k = 0; k < (is_shared ? 1 : span_count) && address % bytes == 0; k++)
    if (allowed[k].start <= address && address < allowed[k].end && bytes <= allowed[k].end - address) return pointer;
  if (!fault->bytes) *fault = (struct Fault){address, bytes, is_store, is_shared, program, me};
  return elsewhere;
}

static void wait_at(enum State state) {
  states[me] = state;
  swapcontext(&contexts[me], &scheduler);
}

static int shuffle(int value, int lane) {
  shuffled[me] = value;
  wait_at(AT_SHUFFLE);
  value = shuffled[me / WARP * WARP + lane];
  wait_at(AT_SHUFFLE);
  return value;
}

void rt_barrier(void) { wait_at(AT_BARRIER); }
int rt_bfly(int value, int control) { return shuffle(value, (me ^ control) & (WARP - 1)); }
int rt_idx(int value, int control) { return shuffle(value, control & (WARP - 1)); }
int rt_up(int value, int control) {
  int lane = me % WARP - (control & (WARP - 1));
  return shuffle(value, lane < 0 ? me % WARP : lane);
}

// Every argument is an integer or a pointer, and a function ignores those beyond its own.
#define FOUR(k) arguments[k], arguments[k + 1], arguments[k + 2], arguments[k + 3]
#define SIXTEEN(k) FOUR(k), FOUR(k + 4), FOUR(k + 8), FOUR(k + 12)
#define SIXTY_FOUR(k) SIXTEEN(k), SIXTEEN(k + 16), SIXTEEN(k + 32), SIXTEEN(k + 48)
static void enter(void) { entry(SIXTY_FOUR(0), SIXTY_FOUR(64), SIXTY_FOUR(128), SIXTY_FOUR(192)); }

static void thread(void) {
  enter();
  states[me] = DONE;
}

// Until its threads reach the next barrier, or end.
static void run_warp(int first_thread) {
  for (int first = 1, again = 1; again; first = 0) {
    again = 0;
    for (me = first_thread; me < first_thread + WARP; me++)
      if (states[me] != DONE && (first || states[me] == AT_SHUFFLE)) {
        swapcontext(&scheduler, &contexts[me]);
        again |= states[me] == AT_SHUFFLE;
      }
  }
}

static void run_program(int threads) {
  static char *stacks;
  if (!stacks) stacks = malloc((size_t)THREADS * STACK);
  memset(shared, POISON, SHARED_BYTES);
  inside = 0, enter(), inside = 1;
  for (int t = 0; t < threads; t++) {
    if (!contexts[t].uc_link) getcontext(&contexts[t]);
    contexts[t].uc_stack.ss_sp = stacks + (size_t)t * STACK;
    contexts[t].uc_stack.ss_size = STACK;
    contexts[t].uc_link = &scheduler;
    makecontext(&contexts[t], thread, 0);
    states[t] = READY;
  }
  for (int live = 1; live && !fault->bytes;) {
    for (int t = 0; t < threads; t += WARP) run_warp(t);
    live = 0;
    for (int t = 0; t < threads; t++) live |= states[t] != DONE;
  }
}

void rt_run(void (*kernel)(), const int64_t values[ARGUMENTS], int64_t programs, int threads,
            const struct Span *tensors, int count, struct Fault *found) {
  entry = kernel, arguments = values, spans = tensors, span_count = count, fault = found;
  for (program = 0; program < programs && !fault->bytes; program++) run_program(threads);
}
