/* The memory of a lowered kernel: checks and counts its accesses, and walks the grid. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int64_t i64;
enum { BULK, STRIDED, SCALAR, KINDS };
enum { MOST_ARGUMENTS = 128, MOST_TILES = 8192, GENERATIONS = 3, SHORT_ROW = 32, SHORT_LOAD = 256, BLOCK = 32 };
enum { CACHE_LINES = 256, LINE_BYTES = 64 };

/* A tensor argument or, with no `writer`, a tile buffer. The Python side mirrors this struct. */
typedef struct {
    char *base;
    i64 bytes;
    uint16_t *writer; /* for each element, the last program that wrote it */
    i64 copies[KINDS], moved[KINDS], short_rows;
    i64 is_shared; /* whether several programs may write one element */
} Region;

/* One program's work, for the cost model. These are the fields of model.py's CoreWork. */
typedef struct {
    struct { i64 instructions, bytes; } copies[2]; /* loads, then stores */
    i64 scalars, gathered, lanes, vector_instructions, elements, arithmetic, divisions;
    i64 read_misses, free_loads, short_loads, short_stores, moved;
} Work;

static Region *tensors, tiles[MOST_TILES];
static void *tile_sites[MOST_TILES];
static i64 n_tensors, n_tiles, program, least_burst;
static Work *work;
static i64 cached[CACHE_LINES]; /* the scalar unit's lines; each program starts with none */
static jmp_buf abort_launch;
static char message[200];
int writes_may_race; /* as in a scatter that repeats an index */

#define FAULT(...) (snprintf(message, sizeof message, __VA_ARGS__), longjmp(abort_launch, 1))

/* A loop may carry a tile into its next turn, so each allocation site rotates through a few buffers.
 * That is too few if an outer loop carries a tile that was updated in place from an inner loop's: the result is wrong.
 * They start as garbage, which shows up any use of a lane that was never loaded. */
void *_mlir_memref_to_llvm_alloc(i64 bytes) {
    void *site = __builtin_return_address(0);
    i64 at = 0;
    while (at < n_tiles && tile_sites[at] != site) at += GENERATIONS;
    if (at == n_tiles) {
        if (n_tiles + GENERATIONS > MOST_TILES) FAULT("too many tile buffers");
        tile_sites[at] = site;
        while (n_tiles < at + GENERATIONS) tiles[n_tiles++] = (Region){0};
    }
    Region oldest = tiles[at + GENERATIONS - 1];
    memmove(&tiles[at + 1], &tiles[at], (GENERATIONS - 1) * sizeof(Region));
    if (oldest.bytes != bytes) oldest = (Region){realloc(oldest.base, bytes), bytes};
    tiles[at] = oldest;
    if (!oldest.base) FAULT("out of host memory");
    return memset(oldest.base, 0xA5, bytes);
}

/* Views keep their parent's base pointer, so an overrun cannot hide in a neighbour. */
static Region *find_tensor(char *base) {
    for (i64 i = 0; i < n_tensors; i++)
        if (tensors[i].base == base) return &tensors[i];
    return NULL;
}

static Region *find(char *base) {
    Region *tensor = find_tensor(base);
    if (tensor) return tensor;
    for (i64 i = 0; i < n_tiles; i++)
        if (tiles[i].base == base) return &tiles[i];
    return NULL; /* a constant of the kernel */
}

/* Check n elements, `stride` apart, from element `first`. */
static void touch(Region *r, i64 first, i64 n, i64 stride, i64 width, int write) {
    if (!r) return;
    i64 last = first + (n - 1) * stride, size = r->bytes / width;
    if (first < 0 || last < 0 || first >= size || last >= size)
        FAULT("out-of-bounds %s: elements %" PRId64 "..%" PRId64 " of a %s of %" PRId64,
              write ? "write" : "read", first, last, r->writer ? "tensor" : "tile", size);
    for (i64 i = 0; write && r->writer && !r->is_shared && i < n; i++) {
        uint16_t *writer = &r->writer[first + i * stride];
        if (*writer && *writer != program + 1 && !writes_may_race)
            FAULT("race: two programs write element %" PRId64, first + i * stride);
        *writer = program + 1;
    }
}

static void count(Region *r, int kind, i64 bytes, i64 row_bytes) {
    if (!r || !r->writer) return;
    r->copies[kind]++;
    r->moved[kind] += bytes;
    if (kind == BULK && row_bytes < SHORT_ROW) r->short_rows += bytes;
    work[program].moved += bytes;
    work[program].scalars += kind == SCALAR;
}

/* The device library copies bursts along the longest outer axis in one instruction, unless they overlap or descend. */
static void tally(Region *r, int store, i64 width, const i64 *sizes, const i64 *strides) {
    if (!r || !r->writer) return;
    int outer = strides[3] == 1 ? 3 : 4, longest = 0;
    i64 run = outer == 3 ? sizes[3] : 1, bursts = sizes[0] * sizes[1] * sizes[2] * sizes[3] / run;
    for (int axis = 1; axis < outer; axis++)
        if (sizes[axis] >= sizes[longest]) longest = axis;
    work[program].copies[store].instructions += strides[longest] < run ? bursts : bursts / sizes[longest];
    /* A transposing tile is contiguous along an outer axis, so an element costs a block of the buffer, not a burst. */
    int transposes = outer == 4 && sizes[2] > 1 && strides[2] == 1, apart = bursts > 1 && strides[longest] != run;
    i64 least = transposes ? BLOCK : least_burst;
    work[program].copies[store].bytes += bursts * (run * width > least ? run * width : least);
    if (store && apart && run * width < least_burst) work[program].short_stores += bursts;
    if (!store && apart && !transposes && run * width < SHORT_LOAD) work[program].short_loads += bursts;
}

/* Lines are numbered within their tensor, so that the count does not depend on where it was allocated. */
static void read_scalar(Region *r, i64 byte) {
    if (!r || !r->writer) return;
    i64 line = ((r - tensors + 1) * 0x25LL << 40) + ((uintptr_t)r->base % LINE_BYTES + byte) / LINE_BYTES;
    i64 *place = &cached[(line ^ line >> 8 ^ line >> 16 ^ line >> 40) % CACHE_LINES];
    work[program].read_misses += *place != line;
    *place = line;
}

void rt_count(i64 field, i64 amount) { ((i64 *)&work[program])[field] += amount; }

void rt_gather_index(i64 index, i64 size) {
    if (index < 0 || index >= size) FAULT("out-of-bounds gather: element %" PRId64 " of %" PRId64, index, size);
}

void rt_scalar(char *base, i64 element, i64 width, i64 write) {
    Region *r = find_tensor(base); /* loops over a tile's lanes come here too, and are in range */
    touch(r, element, 1, 1, width, write);
    count(r, SCALAR, width, width);
    if (!write) read_scalar(r, element * width);
}

/* Copy a box, padded to rank 4: n* are sizes, s* and d* source and target strides. */
void rt_copy(i64 width, i64 scalar, i64 n0, i64 n1, i64 n2, i64 n3,
             char *src, i64 s, i64 s0, i64 s1, i64 s2, i64 s3,
             char *dst, i64 d, i64 d0, i64 d1, i64 d2, i64 d3) {
    if (n0 < 0 || n1 < 0 || n2 < 0 || n3 < 0) FAULT("negative copy length");
    if (!n0 || !n1 || !n2 || !n3) return;
    Region *from = find(src), *to = find(dst);
    for (i64 i = 0; i < n0; i++)
        for (i64 j = 0; j < n1; j++)
            for (i64 k = 0; k < n2; k++) {
                i64 a = s + i * s0 + j * s1 + k * s2, b = d + i * d0 + j * d1 + k * d2;
                touch(from, a, n3, s3, width, 0);
                touch(to, b, n3, d3, width, 1);
                if (s3 == 1 && d3 == 1)
                    memmove(dst + b * width, src + a * width, n3 * width);
                else
                    for (i64 l = 0; l < n3; l++)
                        memmove(dst + (b + l * d3) * width, src + (a + l * s3) * width, width);
            }
    i64 bytes = n0 * n1 * n2 * n3 * width;
    count(from, scalar ? SCALAR : s3 == 1 ? BULK : STRIDED, bytes, n3 * width);
    count(to, scalar ? SCALAR : d3 == 1 ? BULK : STRIDED, bytes, n3 * width);
    if (scalar) {
        read_scalar(from, s * width);
        return;
    }
    tally(from, 0, width, (i64[]){n0, n1, n2, n3}, (i64[]){s0, s1, s2, s3});
    tally(to, 1, width, (i64[]){n0, n1, n2, n3}, (i64[]){d0, d1, d2, d3});
}

/* Every parameter is an integer or a pointer, and Linux passes each in a 64-bit slot, so one call serves all. */
#define FOUR(i) a[i], a[i + 1], a[i + 2], a[i + 3]
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define SIXTY_FOUR(i) SIXTEEN(i), SIXTEEN(i + 16), SIXTEEN(i + 32), SIXTEEN(i + 48)

/* Run the programs one after another. Returns NULL, or the first fault. */
const char *launch(void (*kernel)(i64, ...), i64 *arguments, i64 n_arguments, Region *regions, i64 n_regions,
                   i64 programs, Work *work_out, i64 burst) {
    static i64 a[MOST_ARGUMENTS];
    tensors = regions, n_tensors = n_regions, work = work_out, least_burst = burst;
    while (n_tiles) free(tiles[--n_tiles].base);
    if (setjmp(abort_launch)) return message;
    if (n_arguments + 6 > MOST_ARGUMENTS) FAULT("too many arguments");
    memcpy(a, arguments, n_arguments * sizeof(i64));
    for (program = 0; program < programs; program++) {
        memcpy(a + n_arguments, (i64[]){programs, 1, 1, program, 0, 0}, 6 * sizeof(i64));
        memset(cached, 0, sizeof cached);
        kernel(SIXTY_FOUR(0), SIXTY_FOUR(64));
    }
    return NULL;
}
