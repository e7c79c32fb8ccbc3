/* What a test tells the stand-ins inside a run: lines such as "others_mib 4096", in the file $HOME/stand-in. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long scene(const char *wanted) {
    char path[4096], name[64];
    long value, found = 0;
    snprintf(path, sizeof path, "%s/stand-in", getenv("HOME") ? getenv("HOME") : "");
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    while (fscanf(file, "%63s %ld", name, &value) == 2)
        if (!strcmp(name, wanted)) found = value;
    fclose(file);
    return found;
}
