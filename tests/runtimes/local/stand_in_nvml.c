/* A stand-in for libnvidia-ml.so.1, with the calls that gShare makes and one card of each kind.
 *
 * It answers with NVML's own codes, so the real pynvml raises its real errors. A test in the same process changes the
 * scene through the stand_in_ functions.
 */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    SUCCESS = 0, UNINITIALIZED = 1, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, TIMEOUT = 10,
    GPU_IS_LOST = 15
};
enum { XID_EVENTS = 8, MOST = 64 };

typedef struct {
    unsigned pid;
    unsigned long long memory;
    unsigned load;
} Tenant;

typedef struct {
    char uuid[MOST];
    const char *name;
    unsigned long long memory_mib;
    int result;         /* Of every call on it. */
    int figures_result; /* Of its memory, load and ECC, which a card under MIG or with unified memory lacks. */
    unsigned tenant_count;
    Tenant tenants[MOST];
    unsigned long long ecc_errors[2];
    int is_watched;
} Card;

typedef struct {
    unsigned long long total, free, used;
} Memory;

typedef struct {
    unsigned gpu, memory;
} Rates;

typedef struct {
    unsigned pid;
    unsigned long long memory;
    unsigned gpu_instance, compute_instance;
} Process;

typedef struct {
    unsigned pid;
    unsigned long long timestamp;
    unsigned sm, memory, encoder, decoder;
} Sample;

typedef struct {
    Card *card;
    unsigned long long type, data;
    unsigned gpu_instance, compute_instance;
} Event;

#ifndef INIT_RESULT
#define INIT_RESULT SUCCESS
#endif

/* Two processes on the first card, of which the first is busy. */
#ifndef FIRST_PID
#define FIRST_PID 0
#define SECOND_PID 0
#endif

static Card cards[MOST] = {
    {"GPU-aa11", "NVIDIA A100-SXM4-40GB", 40960, SUCCESS, SUCCESS, 2, {{FIRST_PID, 1ULL << 30, 70}, {SECOND_PID, 2ULL << 30}}},
    {"GPU-bb22", "NVIDIA L4", 23034, GPU_IS_LOST},
    {"GPU-cc33", "Tesla T4", 15360},
    {"GPU-cc44", "NVIDIA GB10", 0, SUCCESS, NOT_SUPPORTED},
};
static unsigned card_count = 4;
static int users;

static struct { char call[MOST]; int result; } failure;

static Event events[MOST];
static unsigned events_raised, events_taken;
static pthread_mutex_t events_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t event_raised = PTHREAD_COND_INITIALIZER;

#define FAIL_IF(result) do { if (result) return result; } while (0)
#define FAIL_IF_TOLD() FAIL_IF(strncmp(__func__, failure.call, strlen(failure.call)) ? SUCCESS : failure.result)
#define ENTER() do { FAIL_IF_TOLD(); FAIL_IF(users ? SUCCESS : UNINITIALIZED); } while (0)
#define ENTER_CARD() do { ENTER(); FAIL_IF(card->result); } while (0)

/* Setting the scene */

/* Every call whose name begins so answers with this, until the next time. */
void stand_in_fail(const char *call, int result) {
    snprintf(failure.call, MOST, "%s", call);
    failure.result = result;
}

void stand_in_set_result(unsigned index, int result) { cards[index].result = result; }

void stand_in_set_count(unsigned count) { card_count = count; }

void stand_in_set_ecc_errors(unsigned index, unsigned corrected, unsigned uncorrected) {
    cards[index].ecc_errors[0] = corrected;
    cards[index].ecc_errors[1] = uncorrected;
}

void stand_in_clear_processes(unsigned index) { cards[index].tenant_count = 0; }

/* A negative size is one that the driver cannot give. */
void stand_in_add_process(unsigned index, unsigned pid, int memory_mib, unsigned load) {
    Card *card = &cards[index];
    card->tenants[card->tenant_count] = (Tenant){pid, memory_mib < 0 ? -1ULL : (unsigned long long)memory_mib << 20, load};
    card->tenant_count++;
}

/* As with the driver, it is lost unless the card's events have been asked for. Returns whether they have. */
int stand_in_raise_xid(unsigned index, unsigned code) {
    if (!cards[index].is_watched) return 0;
    pthread_mutex_lock(&events_lock);
    events[events_raised++ % MOST] = (Event){&cards[index], XID_EVENTS, code};
    pthread_cond_signal(&event_raised);
    pthread_mutex_unlock(&events_lock);
    return 1;
}

int stand_in_users(void) { return users; }

/* For the benchmark: eight cards, over which the processes 1 to FULL_NODE are spread. */
#ifdef FULL_NODE
__attribute__((constructor)) static void fill_node(void) {
    card_count = 8;
    for (unsigned index = 0; index < card_count; index++) {
        cards[index] = (Card){"", "NVIDIA H100 80GB HBM3", 81559};
        snprintf(cards[index].uuid, MOST, "GPU-%u", index);
    }
    for (unsigned pid = 1; pid <= FULL_NODE; pid++) stand_in_add_process(pid % card_count, pid, 1024, 10);
}
#endif

/* NVML */

int nvmlInitWithFlags(unsigned flags) {
    FAIL_IF(INIT_RESULT);
    FAIL_IF_TOLD();
    __sync_add_and_fetch(&users, 1);
    return SUCCESS;
}

int nvmlShutdown(void) {
    __sync_sub_and_fetch(&users, 1);
    return SUCCESS;
}

int nvmlSystemGetCudaDriverVersion(int *version) {
    ENTER();
    *version = 12040;
    return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    ENTER();
    *count = card_count;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Card **card) {
    enum { INVALID_ARGUMENT = 2 };
    ENTER();
    *card = &cards[index];
    return index < card_count ? cards[index].result : INVALID_ARGUMENT;
}

int nvmlDeviceGetUUID(Card *card, char *text, unsigned size) {
    ENTER_CARD();
    snprintf(text, size, "%s", card->uuid);
    return SUCCESS;
}

/* Not its index, as on many real machines. */
int nvmlDeviceGetMinorNumber(Card *card, unsigned *minor) {
    ENTER_CARD();
    *minor = 7 - (card - cards);
    return SUCCESS;
}

int nvmlDeviceGetName(Card *card, char *text, unsigned size) {
    ENTER_CARD();
    snprintf(text, size, "%s", card->name);
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(Card *card, Memory *memory) {
    ENTER_CARD();
    *memory = (Memory){card->memory_mib << 20, 0, card == cards ? 3ULL << 30 : 0};
    return card->figures_result;
}

int nvmlDeviceGetUtilizationRates(Card *card, Rates *rates) {
    ENTER_CARD();
    rates->gpu = card == cards ? 65 : 0;
    return card->figures_result;
}

int nvmlDeviceGetTemperature(Card *card, unsigned sensor, unsigned *celsius) {
    ENTER_CARD();
    *celsius = 60 + (card - cards);
    return SUCCESS;
}

int nvmlDeviceGetTotalEccErrors(Card *card, unsigned kind, unsigned is_lifelong, unsigned long long *count) {
    ENTER_CARD();
    *count = card->ecc_errors[kind] + (is_lifelong ? 1000 : 0);
    return card->figures_result;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Card *card, unsigned *count, Process *processes) {
    ENTER_CARD();
    *count = card->tenant_count;
    if (*count && !processes) return INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++) processes[i] = (Process){card->tenants[i].pid, card->tenants[i].memory};
    return SUCCESS;
}

/* Two samples of each busy process. The later has its load, and the earlier less. */
int nvmlDeviceGetProcessUtilization(Card *card, Sample *samples, unsigned *count, unsigned long long since) {
    ENTER_CARD();
    FAIL_IF(card->figures_result);
    unsigned room = samples ? *count : 0;
    *count = 0;
    for (Tenant *tenant = card->tenants; tenant < card->tenants + card->tenant_count; tenant++) {
        if (tenant->load && (*count += 2) <= room) {
            samples[*count - 2] = (Sample){tenant->pid, since + 2, tenant->load};
            samples[*count - 1] = (Sample){tenant->pid, since + 1, tenant->load / 3};
        }
    }
    return !*count ? NOT_FOUND : *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

int nvmlEventSetCreate(void **set) {
    ENTER();
    *set = events;
    return SUCCESS;
}

int nvmlEventSetFree(void *set) {
    for (unsigned index = 0; index < MOST; index++) cards[index].is_watched = 0;
    return SUCCESS;
}

int nvmlDeviceRegisterEvents(Card *card, unsigned long long types, void *set) {
    ENTER_CARD();
    FAIL_IF(card->figures_result);
    card->is_watched = types & XID_EVENTS;
    return SUCCESS;
}

int nvmlEventSetWait_v2(void *set, Event *event, unsigned milliseconds) {
    ENTER();
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    long long nanoseconds = deadline.tv_nsec + milliseconds * 1000000LL;
    deadline = (struct timespec){deadline.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};

    pthread_mutex_lock(&events_lock);
    while (events_taken == events_raised && !pthread_cond_timedwait(&event_raised, &events_lock, &deadline)) {}
    int result = events_taken == events_raised ? TIMEOUT : SUCCESS;
    if (result == SUCCESS) *event = events[events_taken++ % MOST];
    pthread_mutex_unlock(&events_lock);
    return result;
}
