#include "tools/mpirun/plan.h"
#include "util/memory.h"
#include <limits.h>

void plan_put(struct vb_bytes *message, const struct plan *plan)
{
    vb_wire_put(message, (int64_t)plan->id);
    vb_wire_put(message, plan->size);
    vb_wire_put(message, plan->universe_size);
    vb_wire_put(message, plan->fault_tolerant);
    vb_wire_put(message, plan->grace);
    for (size_t index = 0; index < VB_LENGTH(plan->outputs); index++) {
        vb_wire_put(message, plan->outputs[index].is_terminal);
        vb_wire_put(message, plan->outputs[index].rows);
        vb_wire_put(message, plan->outputs[index].columns);
    }
    vb_wire_put(message, plan->merges_errors);
    vb_wire_put_text(message, plan->host_map);
    vb_wire_put_text(message, plan->port);
    vb_wire_put_text(message, plan->abi);
    vb_wire_put_texts(message, plan->remote_environment);
    vb_wire_put_texts(message, plan->environment);
    vb_wire_put_text(message, plan->input_ranks);
    vb_wire_put(message, plan->input);

    vb_wire_put(message, plan->shares_processors);
    vb_wire_put(message, plan->reports_bindings);
    vb_wire_put(message, plan->holds_programs);
    vb_wire_put(message, plan->gdb_rank);
    vb_wire_put(message, plan->gdb_has_terminal);

    vb_wire_put(message, plan->program_count);
    for (int index = 0; index < plan->program_count; index++) {
        const struct program *program = &plan->programs[index];
        vb_wire_put_texts(message, program->argv);
        vb_wire_put_texts(message, program->environment);
        vb_wire_put_text(message, program->directory);
        vb_wire_put_text(message, program->path);
        vb_wire_put(message, program->needs_directory);
        vb_wire_put(message, program->rank_count);
    }
}

void plan_get(struct vb_reader *message, struct plan *plan)
{
    *plan = (struct plan){.id = (uint64_t)vb_wire_get(message)};
    plan->size = vb_wire_get_below(message, INT_MAX);
    plan->universe_size = vb_wire_get_below(message, INT_MAX);
    plan->fault_tolerant = vb_wire_get(message);
    plan->grace = vb_wire_get(message);
    for (size_t index = 0; index < VB_LENGTH(plan->outputs); index++) {
        plan->outputs[index].is_terminal = vb_wire_get(message);
        plan->outputs[index].rows = (unsigned short)vb_wire_get(message);
        plan->outputs[index].columns = (unsigned short)vb_wire_get(message);
    }
    plan->merges_errors = vb_wire_get(message);
    plan->host_map = vb_wire_get_text(message);
    plan->port = vb_wire_get_text(message);
    plan->abi = vb_wire_get_text(message);
    plan->remote_environment = vb_wire_get_texts(message);
    plan->environment = vb_wire_get_texts(message);
    plan->input_ranks = vb_wire_get_text(message);
    plan->input = vb_wire_get_below(message, INPUT_RELAYED + 1);

    plan->shares_processors = vb_wire_get(message);
    plan->reports_bindings = vb_wire_get(message);
    plan->holds_programs = vb_wire_get(message);
    plan->gdb_rank = (int)vb_wire_get(message);
    plan->gdb_has_terminal = vb_wire_get(message);

    int64_t size = 0;
    plan->program_count = vb_wire_get_below(message, message->end - message->next);
    plan->programs = vb_alloc_zeroed((size_t)plan->program_count, sizeof *plan->programs);
    for (int index = 0; index < plan->program_count; index++) {
        struct program *program = &plan->programs[index];
        program->argv = vb_wire_get_texts(message);
        program->environment = vb_wire_get_texts(message);
        program->directory = vb_wire_get_text(message);
        program->path = vb_wire_get_text(message);
        program->needs_directory = vb_wire_get(message);
        size += program->rank_count = vb_wire_get_below(message, INT_MAX);
        message->bad |= !program->argv[0];
    }
    message->bad |= size != plan->size;
}

bool plan_gives_input_to(const struct plan *plan, int rank)
{
    for (char *next = (char *)plan->input_ranks; *next; next += *next != '\0') {
        long first = strtol(next, &next, 10), last = first;
        if (*next == '-')
            last = strtol(next + 1, &next, 10);
        if (rank >= first && rank <= last)
            return true;
    }
    return false;
}

void plan_pick_ranks(struct plan *plan, const struct vb_host_map *map)
{
    for (int program = 0, rank = 0; program < plan->program_count; program++)
        for (int left = plan->programs[program].rank_count; left > 0; left--, rank++) {
            if (vb_host_map_find(map, rank) != plan->host)
                continue;
            plan->ranks =
                vb_realloc(plan->ranks, (size_t)plan->rank_count + 1, sizeof *plan->ranks);
            plan->ranks[plan->rank_count++] = (struct planned_rank){
                rank, program, plan_gives_input_to(plan, rank) ? plan->input : INPUT_NONE, ""};
        }
}

void plan_free(struct plan *plan)
{
    vb_texts_free(plan->remote_environment);
    vb_texts_free(plan->environment);
    for (int index = 0; index < plan->program_count; index++) {
        vb_texts_free(plan->programs[index].argv);
        vb_texts_free(plan->programs[index].environment);
    }
    free(plan->programs);
    free(plan->ranks);
}

void append_text(char ***texts, char *text)
{
    size_t count = 0;
    while (*texts && (*texts)[count])
        count++;
    *texts = vb_realloc(*texts, count + 2, sizeof(char *));
    (*texts)[count] = text;
    (*texts)[count + 1] = NULL;
}
