// Preloaded into a server, this reports at SIGURG how many bytes of malloc's are outstanding.

#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>

static sem_t asked;

static void ask(int number) {
  (void)number;
  sem_post(&asked);
}

// On a thread, because mallinfo2 takes locks that the interrupted code may hold.
static void *report(void *unused) {
  for (;;) {
    if (sem_wait(&asked)) continue;
    struct mallinfo2 heap = mallinfo2();
    dprintf(2, "census: malloc %zu\n", heap.uordblks + heap.hblkhd);
  }
  return unused;
}

__attribute__((constructor)) static void start(void) {
  pthread_t thread;
  sem_init(&asked, 0, 0);
  sigaction(SIGURG, &(struct sigaction){.sa_handler = ask, .sa_flags = SA_RESTART}, NULL);
  pthread_create(&thread, NULL, report, NULL);
}
