/* The stand-in for NVML with one card, whose tenants are real processes.
 *
 * A process takes memory by naming itself gpu:<MiB>:<load>, or egl:<MiB>:<load> to be listed only as one that draws.
 * As with the driver, it is listed by its id outside any sandbox, and only until it has ended.
 */

#define nvmlDeviceGetComputeRunningProcesses_v3 list_tenants
#define nvmlDeviceGetProcessUtilization sample_tenants
#define nvmlDeviceGetUtilizationRates fixed_rates
#define nvmlDeviceGetMemoryInfo fixed_memory
#include "../../runtimes/local/stand_in_nvml.c"
#undef nvmlDeviceGetComputeRunningProcesses_v3
#undef nvmlDeviceGetProcessUtilization
#undef nvmlDeviceGetUtilizationRates
#undef nvmlDeviceGetMemoryInfo

#include <dirent.h>

#include "scene.h"

__attribute__((constructor)) static void keep_one_card(void) { card_count = 1; }

static void find_tenants(const char *wanted) {
    cards->tenant_count = 0;
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; (entry = readdir(processes)) && cards->tenant_count < MOST;) {
        char path[300], kind[4], state;
        unsigned pid, memory_mib, load;
        snprintf(path, sizeof path, "/proc/%s/stat", entry->d_name);
        FILE *file = atoi(entry->d_name) ? fopen(path, "r") : NULL;
        if (!file) continue;
        int found = fscanf(file, "%u (%3s:%u:%u) %c", &pid, kind, &memory_mib, &load, &state);
        if (found == 5 && state != 'Z' && !strcmp(kind, wanted)) stand_in_add_process(0, pid, memory_mib, load);
        fclose(file);
    }
    closedir(processes);
}

int nvmlDeviceGetHandleByUUID(const char *uuid, Card **card) {
    ENTER();
    *card = cards;
#ifdef ANY_CARD
    return SUCCESS;
#endif
    return strcmp(uuid, cards->uuid) ? NOT_FOUND : SUCCESS;
}

int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }

int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    ENTER();
#ifdef OLD_DRIVER
    snprintf(text, size, "550.54.15");
#else
    snprintf(text, size, "580.95.05");
#endif
    return SUCCESS;
}

/* Inside a run it sees only that run's processes, so the scene says what others hold. */
int nvmlDeviceGetMemoryInfo(Card *card, Memory *memory) {
    ENTER_CARD();
    find_tenants("gpu");
    *memory = (Memory){card->memory_mib << 20, 0, (unsigned long long)scene("others_mib") << 20};
    for (unsigned i = 0; i < card->tenant_count; i++) memory->used += card->tenants[i].memory;
    memory->free = memory->used < memory->total ? memory->total - memory->used : 0;
    return SUCCESS;
}

/* The binding asks twice, the first time only for the number. */
int nvmlDeviceGetComputeRunningProcesses_v3(Card *card, unsigned *count, Process *processes) {
    if (!processes) find_tenants("gpu");
    return list_tenants(card, count, processes);
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(Card *card, unsigned *count, Process *processes) {
    if (!processes) find_tenants("egl");
    return list_tenants(card, count, processes);
}

int nvmlDeviceGetProcessUtilization(Card *card, Sample *samples, unsigned *count, unsigned long long since) {
    if (!samples) find_tenants("gpu");
    return sample_tenants(card, samples, count, since);
}

int nvmlDeviceGetUtilizationRates(Card *card, Rates *rates) {
    ENTER_CARD();
    find_tenants("gpu");
    rates->gpu = 0;
    for (unsigned i = 0; i < card->tenant_count; i++) rates->gpu += card->tenants[i].load;
    return SUCCESS;
}
