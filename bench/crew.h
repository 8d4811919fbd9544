// The measuring threads of bench/threads.c. They last for the whole run, each pinned to a core, and
// the main thread sleeps while they work. Ranks 0 and 1 share a host, and can sleep outside MPI.
#pragma once

#include "harness.h"
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define CREW_MOST 2
#define CREW_HUNG_SECONDS 3 // A batch that takes so long ends the run.
#define CREW_APART _Alignas(128)

// What a thread does in a row whose ranks take turns.
struct turn {
    void (*begin)(int thread);   // A round.
    bool (*advance)(int thread); // Without waiting for the other rank. True once the round is over.
};

static struct {
    int threads;
    long rounds;
    void (*work)(int thread);
    const struct turn *turn;
    sem_t start[CREW_MOST], done;
    CREW_APART double seconds;
    CREW_APART atomic_uint arrivals;
} crew;

static struct crew_shared {
    sem_t batch_over;
    struct {
        CREW_APART sem_t turn;
        long finished; // Rounds.
    } threads[2][CREW_MOST];
} * crew_shared;

static inline double crew_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline void crew_sleep(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

// A barrier of this rank's threads.
static inline void crew_meet(void)
{
    if (crew.threads == 1)
        return;
    unsigned all = (crew.arrivals++ / crew.threads + 1) * crew.threads;
    for (int spins = 0; crew.arrivals < all; spins++)
        if (spins > 20000)
            sched_yield();
}

// From when all threads are ready until the last has finished.
static inline double crew_start_clock(void)
{
    crew_meet();
    return crew_clock();
}

static inline void crew_stop_clock(int thread, double start)
{
    crew_meet();
    if (thread == 0)
        crew.seconds += crew_clock() - start;
}

// With too few cores for both ranks, a thread still has another core than its partner.
static inline void crew_pin(int thread)
{
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    int cores = CPU_COUNT(&allowed);
    if (cores < CREW_MOST) {
        fprintf(stderr, "A rank needs %d cores: start it without binding.\n", CREW_MOST);
        exit(2);
    }
    int index = (thread + bench_rank * (cores >= 2 * CREW_MOST ? CREW_MOST : 1)) % cores;
    CPU_ZERO(&one);
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &allowed) && index-- == 0)
            CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
}

static inline void *crew_serve(void *start)
{
    int thread = (int)((sem_t *)start - crew.start);
    crew_pin(thread);
    for (;;) {
        crew_sleep(start);
        crew.work(thread);
        sem_post(&crew.done);
    }
    return NULL;
}

static inline void crew_open(void)
{
    char name[64];
    int owner = getpid();
    MPI_Bcast(&owner, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(name, sizeof name, "/bench-threads-%d", owner);
    int file = shm_open(name, O_CREAT | O_RDWR, 0600);
    crew_shared = mmap(NULL, sizeof *crew_shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (bench_size != 2 || crew_shared == MAP_FAILED || ftruncate(file, sizeof *crew_shared) != 0) {
        fprintf(stderr, "This needs 2 ranks on one host, and room in /dev/shm.\n");
        shm_unlink(name);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    close(file);
    MPI_Barrier(MPI_COMM_WORLD);
    shm_unlink(name);
    sem_init(&crew.done, 0, 0);
    for (int thread = 0; thread < CREW_MOST; thread++) {
        pthread_t started;
        sem_init(&crew.start[thread], 0, 0);
        pthread_create(&started, NULL, crew_serve, &crew.start[thread]);
    }
}

// On the first `ranks` ranks. Leaves this rank's time in crew.seconds.
static inline void crew_run(void (*work)(int thread), long rounds, long threads, int ranks)
{
    if (!crew_shared)
        crew_open();
    if (bench_rank == 0) {
        memset(crew_shared, 0, sizeof *crew_shared);
        sem_init(&crew_shared->batch_over, 1, 0);
        for (int rank = 0; rank < 2; rank++)
            for (int thread = 0; thread < CREW_MOST; thread++)
                sem_init(&crew_shared->threads[rank][thread].turn, 1, rank == 0);
    }
    crew.work = work, crew.rounds = rounds, crew.threads = (int)threads;
    crew.seconds = 0, crew.arrivals = 0;
    alarm(CREW_HUNG_SECONDS);
    MPI_Barrier(MPI_COMM_WORLD);
    if (bench_rank >= ranks) {
        crew_sleep(&crew_shared->batch_over);
        return;
    }
    for (int thread = 0; thread < threads; thread++)
        sem_post(&crew.start[thread]);
    for (int thread = 0; thread < threads; thread++)
        crew_sleep(&crew.done);
    if (ranks == 1)
        sem_post(&crew_shared->batch_over);
}

static inline void crew_count(MPI_Op over_ranks)
{
    MPI_Allreduce(&crew.seconds, &bench_counted, 1, MPI_DOUBLE, over_ranks, MPI_COMM_WORLD);
    alarm(0);
}

static void (*crew_round)(int thread);

static inline void crew_repeat(int thread)
{
    double start = crew_start_clock();
    for (long round = 0; round < crew.rounds; round++)
        crew_round(thread);
    crew_stop_clock(thread, start);
}

// On both ranks at once, or on rank 0 while rank 1 sleeps.
static inline void crew_measure(void (*round)(int thread), long rounds, long threads, int ranks)
{
    crew_round = round;
    crew_run(crew_repeat, rounds, threads, ranks);
    crew_count(MPI_MAX);
}

static inline long crew_finished(int rank)
{
    long least = crew.rounds;
    for (int thread = 0; thread < crew.threads; thread++)
        if (crew_shared->threads[rank][thread].finished < least)
            least = crew_shared->threads[rank][thread].finished;
    return least;
}

// A round takes as many turns as the library needs, and the next begins once both ranks are done.
static inline void crew_take_turns(int thread)
{
    long begun = 0;
    for (bool is_over = false; !is_over;) {
        crew_sleep(&crew_shared->threads[bench_rank][thread].turn);
        long own = crew_finished(bench_rank), other = crew_finished(1 - bench_rank);
        is_over = own == crew.rounds && other == crew.rounds;
        bool begins = own == begun && other >= begun && begun < crew.rounds;
        // Nobody changes the counts before all have read them.
        double start = crew_start_clock();
        if (begins) {
            crew.turn->begin(thread);
            begun++;
        }
        if (own < begun && crew.turn->advance(thread))
            crew_shared->threads[bench_rank][thread].finished = begun;
        crew_stop_clock(thread, start);
        sem_post(&crew_shared->threads[1 - bench_rank][thread].turn);
    }
}

// One rank sleeps while the other has all cores. The time is the sum of the turns.
static inline void crew_measure_turns(const struct turn *turn, long rounds, long threads)
{
    crew.turn = turn;
    crew_run(crew_take_turns, rounds, threads, 2);
    crew_count(MPI_SUM);
}
