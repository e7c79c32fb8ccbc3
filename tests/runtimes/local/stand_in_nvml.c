/* A stand-in for libnvidia-ml.so.1, with the calls that the local runtime makes and one card of each kind. */

#include <stdio.h>
#include <stdlib.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, GPU_IS_LOST = 15 };

typedef struct {
    const char *uuid, *name;
    unsigned long long memory_mib;
    int handle_result, memory_result;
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

static Card cards[] = {
    {"GPU-aa11", "NVIDIA A100-SXM4-40GB", 40960, SUCCESS, SUCCESS},
    {"GPU-bb22", "NVIDIA L4", 23034, GPU_IS_LOST, GPU_IS_LOST},
    {"GPU-cc33", "Tesla T4", 15360, SUCCESS, SUCCESS},
    {"GPU-cc44", "NVIDIA GB10", 0, SUCCESS, NOT_SUPPORTED},
};

#ifndef INIT_RESULT
#define INIT_RESULT SUCCESS
#endif

/* Two processes on the first card, of which the first is busy. The last card tells nothing, as under MIG. */
#ifndef PIDS
#define PIDS 0, 0
#endif
static unsigned pids[] = {PIDS};

int nvmlInitWithFlags(unsigned flags) { return INIT_RESULT; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = sizeof cards / sizeof *cards;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Card **card) {
    *card = &cards[index];
    return cards[index].handle_result;
}

int nvmlDeviceGetUUID(Card *card, char *text, unsigned size) {
    snprintf(text, size, "%s", card->uuid);
    return SUCCESS;
}

int nvmlDeviceGetName(Card *card, char *text, unsigned size) {
    snprintf(text, size, "%s", card->name);
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(Card *card, Memory *memory) {
    *memory = (Memory){card->memory_mib << 20, 0, card == cards ? 3ULL << 30 : 0};
    return card->memory_result;
}

int nvmlSystemGetCudaDriverVersion(int *version) {
    *version = 12040;
    return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(Card *card, Rates *rates) {
    rates->gpu = card == cards ? 65 : 0;
    return card->memory_result;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Card *card, unsigned *count, Process *processes) {
    *count = card == cards ? 2 : 0;
    if (*count && !processes) return INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++) processes[i] = (Process){pids[i], (i + 1ULL) << 30};
    return SUCCESS;
}

int nvmlDeviceGetProcessUtilization(Card *card, Sample *samples, unsigned *count, unsigned long long since) {
    if (card != cards) return card->memory_result ? NOT_SUPPORTED : NOT_FOUND;
    *count = 2;
    if (!samples) return INSUFFICIENT_SIZE;
    samples[0] = (Sample){pids[0], since + 1, 70};
    samples[1] = (Sample){pids[0], since + 2, 20};
    return SUCCESS;
}
