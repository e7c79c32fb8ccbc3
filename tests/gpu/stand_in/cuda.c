/* A stand-in for libcuda.so.1, with device memory and the checkpoint calls, written from NVIDIA's documentation.
 *
 * As with the driver, another process is served by a thread of the target, so calls hang while that is stopped, and a
 * forked child is unknown although it has the device files. Other calls block while a process is locked. A checkpoint
 * moves the memory into the process's own, and closes the device files. A restore needs cuInit in its caller, and one
 * that does not fit ruins the process. Managed memory fails a checkpoint for good.
 *
 * A process shows what it holds by its name, which is where nvml.c looks. The scene (scene.h) has:
 *   others_mib  what others hold of the card      lock, checkpoint, restore  the error that the call gives
 *   lock_kills  locking kills the process         checkpoint_ms, restore_ms  how long the call takes
 *   cards       how many cards a process opens    garble                     a restore changes the memory
 */

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "scene.h"

enum {
    SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, OPERATING_SYSTEM = 304, ILLEGAL_STATE = 401,
    NOT_SUPPORTED = 801
};
enum { RUNNING, LOCKED, CHECKPOINTED, FAILED };
enum { GET_STATE, LOCK, CHECKPOINT, RESTORE, UNLOCK };
enum { MIB = 1 << 20, CARD_MIB = 40960, CONTEXT_MIB = 16, MOST = 64 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unlocked = PTHREAD_COND_INITIALIZER;
static int state, has_context, has_managed_memory, is_stuck, listener = -1, files[MOST], file_count, block_count;
static struct { char *start; size_t size; } blocks[MOST];
static size_t held_bytes;
static char *host_copy;
static pid_t owner;

static size_t held_mib(void) { return has_context ? CONTEXT_MIB + held_bytes / MIB : 0; }

static void show(int is_on_card) {
    int name = open("/proc/self/comm", O_WRONLY);
    if (is_on_card) dprintf(name, "gpu:%zu:0", held_mib());
    else dprintf(name, "python");
    close(name);
}

static void open_device(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/.devices", getenv("HOME"));
    mkdir(path, 0700);
    snprintf(path + strlen(path), sizeof path - strlen(path), "/%s", name);
    files[file_count++] = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
}

static void open_devices(void) {
    open_device("nvidia-uvm");
    open_device("nvidia0");
    if (scene("cards") > 1) open_device("nvidia1");
}

static int checkpoint(void) {
    if (has_managed_memory || scene("checkpoint")) {
        state = FAILED;
        return has_managed_memory ? NOT_SUPPORTED : scene("checkpoint");
    }
    usleep(1000 * scene("checkpoint_ms"));
    char *next = host_copy = mmap(NULL, held_mib() * MIB + MIB, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    for (int i = 0; i < block_count; next += blocks[i++].size) {
        memcpy(next, blocks[i].start, blocks[i].size);
        madvise(blocks[i].start, blocks[i].size, MADV_DONTNEED);
    }
    while (file_count) close(files[--file_count]);
    show(0);
    state = CHECKPOINTED;
    return SUCCESS;
}

static int restore(void) {
    if (is_stuck) return OPERATING_SYSTEM;
    if (scene("restore") || scene("others_mib") + held_mib() > CARD_MIB) {
        is_stuck = 1;
        return scene("restore") ? scene("restore") : OUT_OF_MEMORY;
    }
    usleep(1000 * scene("restore_ms"));
    char *next = host_copy;
    *host_copy ^= scene("garble");
    /* Pages that were never written stay out of the process's own memory, as a card's are. */
    static const char blank[4096];
    for (int i = 0; i < block_count; next += blocks[i++].size)
        for (size_t at = 0; at < blocks[i].size; at += sizeof blank) {
            size_t size = blocks[i].size - at < sizeof blank ? blocks[i].size - at : sizeof blank;
            if (memcmp(next + at, blank, size)) memcpy(blocks[i].start + at, next + at, size);
        }
    munmap(host_copy, held_mib() * MIB + MIB);
    open_devices();
    show(has_context);
    state = LOCKED;
    return SUCCESS;
}

static int carry_out(int action) {
    static const int needed_state[] = {[LOCK] = RUNNING, [CHECKPOINT] = LOCKED, [RESTORE] = CHECKPOINTED, [UNLOCK] = LOCKED};
    if (action == GET_STATE) return SUCCESS;
    if (state != needed_state[action]) return ILLEGAL_STATE;
    if (action == CHECKPOINT) return checkpoint();
    if (action == RESTORE) return restore();
    if (action == LOCK && scene("lock_kills")) kill(getpid(), SIGKILL);
    if (action == LOCK && scene("lock")) return scene("lock");
    state = action == LOCK ? LOCKED : RUNNING;
    pthread_cond_broadcast(&unlocked);
    return SUCCESS;
}

static struct sockaddr_un address_of(int pid) {
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "stand-in-cuda-%d", pid);
    return address;
}

static void *serve(void *nothing) {
    for (;;) {
        int action, answer[2], caller = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (read(caller, &action, sizeof action) == sizeof action) {
            pthread_mutex_lock(&mutex);
            answer[0] = carry_out(action);
            answer[1] = state;
            pthread_mutex_unlock(&mutex);
            send(caller, answer, sizeof answer, MSG_NOSIGNAL);
        }
        close(caller);
    }
    return nothing;
}

static int ask(int pid, int action, int *found) {
    struct sockaddr_un address = address_of(pid);
    int answer[2] = {NOT_INITIALIZED}, target = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!connect(target, (void *)&address, sizeof address)) {
        send(target, &action, sizeof action, MSG_NOSIGNAL);
        if (read(target, answer, sizeof answer) != sizeof answer) answer[0] = OPERATING_SYSTEM;
    }
    close(target);
    if (found && !answer[0]) *found = answer[1];
    return answer[0];
}

/* All 64 bytes are reserved, but for Lock's first four. */
static int act(int pid, int action, const unsigned *arguments) {
    for (int i = action == LOCK; arguments && i < 16; i++)
        if (arguments[i]) return INVALID_VALUE;
    return ask(pid, action, NULL);
}

#ifndef OLD_DRIVER
int cuCheckpointProcessGetState(int pid, int *found) { return ask(pid, GET_STATE, found); }
int cuCheckpointProcessLock(int pid, unsigned *arguments) { return act(pid, LOCK, arguments); }
int cuCheckpointProcessCheckpoint(int pid, unsigned *arguments) { return act(pid, CHECKPOINT, arguments); }
int cuCheckpointProcessUnlock(int pid, unsigned *arguments) { return act(pid, UNLOCK, arguments); }
int cuCheckpointProcessRestore(int pid, unsigned *arguments) {
    return owner == getpid() ? act(pid, RESTORE, arguments) : NOT_INITIALIZED;
}
#endif

static void forget_in_child(void) {
    close(listener);
    show(0);
}

int cuInit(unsigned flags) {
    if (owner) return owner == getpid() ? SUCCESS : NOT_INITIALIZED;
    open_devices();
    struct sockaddr_un address = address_of(owner = getpid());
    listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (flags || bind(listener, (void *)&address, sizeof address) || listen(listener, MOST)) return INVALID_VALUE;
    pthread_t thread;
    pthread_create(&thread, NULL, serve, NULL);
    pthread_atfork(NULL, NULL, forget_in_child);
    return SUCCESS;
}

#define WHILE_RUNNING(work) do { \
    if (owner != getpid()) return NOT_INITIALIZED; \
    pthread_mutex_lock(&mutex); \
    while (state != RUNNING) pthread_cond_wait(&unlocked, &mutex); \
    work; \
    pthread_mutex_unlock(&mutex); \
    return SUCCESS; \
} while (0)

static void *allocate(size_t size) {
    blocks[block_count].size = size;
    blocks[block_count].start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    held_bytes += size;
    show(1);
    return blocks[block_count++].start;
}

int cuDeviceGet(int *device, int index) { WHILE_RUNNING(*device = index); }
int cuDevicePrimaryCtxRetain(void **context, int device) { WHILE_RUNNING(*context = &state; show(has_context = 1)); }
int cuCtxSetCurrent(void *context) { WHILE_RUNNING(); }
int cuMemAlloc_v2(void **start, size_t size) { WHILE_RUNNING(*start = allocate(size)); }
int cuMemAllocManaged(void **start, size_t size, unsigned flags) { WHILE_RUNNING(*start = allocate(size); has_managed_memory = 1); }
int cuMemcpyHtoD_v2(void *device, const void *host, size_t size) { WHILE_RUNNING(memcpy(device, host, size)); }
int cuMemcpyDtoH_v2(void *host, const void *device, size_t size) { WHILE_RUNNING(memcpy(host, device, size)); }
