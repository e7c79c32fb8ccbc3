/*
 * Preloaded into the programs of a GPU share. HAMi's library calls umask(0) when CUDA starts and never undoes it,
 * which would leave every later checkpoint writable by everyone. This ignores that call, and passes on all others.
 *
 * An image need not have a compiler, so the built files are kept beside this one: `make keep-umask` renews them.
 * They name no C library and no version of one, so they load in any image.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma weak dladdr /* Before glibc 2.34 it is in libdl, which HAMi's library brings along. */

static int is_in_hami(void *address)
{
    Dl_info library;
    return dladdr && dladdr(address, &library) && library.dli_fname && strstr(library.dli_fname, "/libvgpu.so");
}

/*
 * The file that HAMi makes next, and clears the umask for. Its monitor, which is root without CAP_DAC_OVERRIDE, opens it
 * for writing, and reports no use by a pod whose file it cannot open. O_EXCL, as closing a file drops the locks on it.
 */
static void make_accounting_file(void)
{
    const char *path = getenv("CUDA_DEVICE_MEMORY_SHARED_CACHE");
    long file = path ? syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    if (file >= 0) {
        syscall(SYS_fchmod, file, 0666);
        syscall(SYS_close, file);
    }
}

mode_t umask(mode_t mask)
{
    if (mask == 0 && is_in_hami(__builtin_return_address(0))) {
        make_accounting_file();
        return 0; /* HAMi discards it. Reading the real mask means changing it for a moment, under other threads. */
    }
    return syscall(SYS_umask, mask);
}
