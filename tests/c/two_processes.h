/* Two processes and a socket between them, for the C and the C++ tests. */
#ifndef TWO_PROCESSES_H
#define TWO_PROCESSES_H

#include "system.h"

#ifndef _WIN32
#include <sys/socket.h>
#endif

/* This process's end of the socket. */
static int other_process = -1;

/* No CUDA call may come before it. `exporter` runs in a second process, and `importer` here. Gives
 * whether both gave 0. */
static inline bool two_processes(int (*exporter)(void), int (*importer)(void)) {
#ifdef _WIN32
    if (is_second_process()) {
        other_process = open(getenv("CUSHIM_TEST_SECOND"), O_RDWR | O_BINARY);
        TerminateProcess(GetCurrentProcess(), (UINT)exporter());
    }
    char name[64];
    snprintf(name, sizeof name, "\\\\.\\pipe\\cushim-test-%d", getpid());
    const HANDLE end = CreateNamedPipeA(name, PIPE_ACCESS_DUPLEX, PIPE_TYPE_BYTE, 1, 4096, 4096, 0, NULL);
    const HANDLE child = start_second_process(name, STDERR_FILENO);
    ConnectNamedPipe(end, NULL);
    other_process = _open_osfhandle((intptr_t)end, O_BINARY);
#else
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return false;
    const pid_t child = fork();
    other_process = ends[child == 0];
    close(ends[child != 0]);
    if (child == 0) _exit(exporter());
#endif
    const int failed = importer();
    close(other_process);
    return exit_status_of(child) == 0 && !failed;
}

/* Waits until the importer has finished. */
static inline bool importer_has_finished(void) {
    char nothing;
    return read(other_process, &nothing, 1) == 0;
}

#ifndef _WIN32
/* A message of some bytes and one file descriptor. */
struct envelope {
    struct msghdr message;
    struct iovec bytes;
    union {
        size_t alignment;
        char room[CMSG_SPACE(sizeof(int))];
    } control;
};

static inline void address_envelope(struct envelope *it, void *data, unsigned size) {
    memset(it, 0, sizeof *it);
    it->bytes.iov_base = data;
    it->bytes.iov_len = size;
    it->message.msg_iov = &it->bytes;
    it->message.msg_iovlen = 1;
    it->message.msg_control = it->control.room;
    it->message.msg_controllen = sizeof it->control.room;
}

/* Sends `fd` and `size` bytes to the other process, and closes `fd` here. */
static inline bool send_descriptor(int fd, void *data, unsigned size) {
    struct envelope it;
    address_envelope(&it, data, size);
    struct cmsghdr *header = CMSG_FIRSTHDR(&it.message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof fd);
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    return sendmsg(other_process, &it.message, 0) == size && close(fd) == 0;
}

/* Receives what `send_descriptor` sent, and gives the descriptor or -1. */
static inline int receive_descriptor(void *data, unsigned size) {
    struct envelope it;
    int fd = -1;
    address_envelope(&it, data, size);
    if (recvmsg(other_process, &it.message, MSG_WAITALL) == size && CMSG_FIRSTHDR(&it.message))
        memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&it.message)), sizeof fd);
    return fd;
}
#endif

#endif
