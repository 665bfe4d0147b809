#include "ops/blas.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "src/core/cpu.h"
#include "src/graph/node.h"

#define BUFFER_SIZE ((size_t)129 << 20)
#define MOST_BUFFERS 48 /* every build of OpenBLAS has places for 50 */
#define SHARE 4         /* buffers after the first take at most a quarter of what is left */

/* OpenBLAS exports these, and declares them in no installed header. A freed buffer stays mapped. */
void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool settled;
static atomic_bool rationed;
static sem_t free_buffers;

static bool is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

static bool has_room(size_t size)
{
    void *room = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return room != MAP_FAILED && munmap(room, size) == 0;
}

static bool map_buffers(void)
{
    void *buffers[MOST_BUFFERS];
    size_t count = 0, cores = (size_t)usp_cpu_count();
    while (count < cores && count < MOST_BUFFERS &&
           has_room(count ? BUFFER_SIZE * (count * (SHARE - 1) + 1) : BUFFER_SIZE))
        buffers[count++] = blas_memory_alloc(0);
    for (size_t i = 0; i < count; i++)
        blas_memory_free(buffers[i]);
    rationed = count && sem_init(&free_buffers, 0, (unsigned)count) == 0;
    return rationed;
}

bool usp_blas_reserve(const usp_value *input, const char *what)
{
    static const usp_error no_room = {
        USP_ENOMEM, "out of memory: OpenBLAS needs 129 MiB more than `ulimit -v` or `-d` leaves"
    };
    pthread_mutex_lock(&lock);
    if (!settled)
        settled = !(is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA)) || map_buffers();
    bool ok = settled;
    pthread_mutex_unlock(&lock);
    if (!ok && input)
        usp_graph_fail(input->node->graph, what, &no_room);
    return ok;
}

void usp_blas_enter(void)
{
    while (rationed && sem_wait(&free_buffers) != 0)
        ; /* a signal */
}

void usp_blas_leave(void)
{
    if (rationed)
        sem_post(&free_buffers);
}
