// The controller's work for debuggers: telling a parallel one where the ranks are, and lending the
// terminal to the gdb of --gdb.
#include "tools/mpirun/controller.h"
#include "tools/mpirun/mpir.h"
#include "tools/mpirun/store.h"
#include <termios.h>
#include <unistd.h>

static bool holds_programs, has_lent_terminal;
static struct termios own_modes;

// Keys reach gdb's own terminal unchanged, Ctrl-C too. Ctrl-\ still asks for the hang report.
static bool lend_terminal(void)
{
    if (tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &own_modes) != 0)
        return false;
    struct termios modes = own_modes;
    modes.c_lflag &= ~(ICANON | ECHO | IEXTEN);
    modes.c_cc[VINTR] = modes.c_cc[VSUSP] = _POSIX_VDISABLE;
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    return has_lent_terminal = tcsetattr(STDIN_FILENO, TCSANOW, &modes) == 0;
}

void debuggers_take_terminal_back(void)
{
    if (has_lent_terminal)
        tcsetattr(STDIN_FILENO, TCSANOW, &own_modes);
    has_lent_terminal = false;
}

void debuggers_plan(struct plan *plan)
{
    mpir_set_size(plan->size);
    plan->holds_programs = holds_programs = mpir_is_debugged();
    plan->gdb_rank = options.gdb_rank;
    plan->gdb_has_terminal = plan->gdb_rank >= 0 && lend_terminal();
}

static void note_rank(struct rank *rank, const char *program, int pid)
{
    static struct vb_map programs;
    static int known;
    struct job *job = rank->job;
    if (job->number > 0 || !options.commands || (rank->is_in_mpir && !pid))
        return;
    if (!store_get(&programs, program))
        store_put(&programs, program, program);
    mpir_set_rank(rank->number, rank->host->name, store_get(&programs, program), pid);
    if (rank->is_in_mpir)
        return;
    rank->is_in_mpir = true;
    if (++known < job->size || !job->running)
        return;
    mpir_announce();
    if (holds_programs)
        job_admit_programs(job);
}

void debuggers_note_program(struct rank *rank, struct vb_reader *message)
{
    const char *program = vb_wire_get_text(message);
    note_rank(rank, program, (int)vb_wire_get(message));
}

void debuggers_note_exit(struct rank *rank)
{
    if (rank->job->number == 0 && rank->number == options.gdb_rank)
        debuggers_take_terminal_back();
    note_rank(rank, "", 0);
}
