// PMI-2 for the ranks on this host: who they are, and the fence. Addresses take the control
// channel, where a request need not wait for those before it.
#include "tools/mpirun/agent.h"
#include "tools/mpirun/pmi_parse.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_VALUE = 1023 };

struct number {
    char text[24];
};

static struct number number(int64_t value)
{
    struct number result;
    snprintf(result.text, sizeof result.text, "%" PRId64, value);
    return result;
}

static void answer_with(struct child *child, const char *const *fields)
{
    struct vb_bytes message = {0};
    pmi_format(&message, fields);
    channel_write(&child->pmi, message.data, vb_bytes_size(&message));
    vb_bytes_free(&message);
}

#define ANSWER(child, command, ...)                                                                \
    answer_with(child, (const char *[]){"cmd", command, __VA_ARGS__, NULL})

static void answer_lookup(struct child *child, const char *command, const char *value)
{
    if (value && strlen(value) <= LONGEST_VALUE)
        ANSWER(child, command, "found", "TRUE", "value", value, "rc", "0");
    else
        ANSWER(child, command, "found", "FALSE", "rc", "0");
}

void pmi_release(struct child *child)
{
    ANSWER(child, "kvs-fence-response", "rc", "0");
}

static void refuse(struct child *child, const char *cause)
{
    agent_report_failed_start(child, cause);
    channel_close(&child->pmi);
}

static void greet(struct child *child, const struct pmi_request *request)
{
    static const char answer[] = "cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n";
    if (strcmp(pmi_field(request, "pmi_version"), "2") != 0)
        refuse(child, "the program has loaded another MPI library, which speaks PMI-1. Link it "
                      "dynamically and let LD_AUDIT reach it (in a container, by \"--abi mpich\"), "
                      "or compile it again with Verbatim's mpicc");
    else
        channel_write(&child->pmi, answer, strlen(answer));
}

static void enter_fence(struct child *child)
{
    struct vb_bytes message = agent_begin(FROM_FENCE, child);
    local_jobs_report(&message, MAY_WAIT);
}

static void abort_job(struct child *child)
{
    struct vb_bytes message = agent_begin(FROM_CONTROL, child);
    vb_wire_put(&message, VB_MPIRUN_ABORT);
    vb_wire_put(&message, 1);
    agent_send(&message);
}

static void handle(struct child *child, const struct pmi_request *request)
{
    struct local_job *job = child->job;
    const char *command = pmi_field(request, "cmd"), *key = pmi_field(request, "key");
    if (request->is_line) {
        greet(child, request);
    } else if (strcmp(command, "fullinit") == 0) {
        ANSWER(child, "fullinit-response", "pmi-version", "2", "pmi-subversion", "0", "rank",
               number(child->rank).text, "size", number(job->size).text, "appnum",
               number(child->program).text, "rc", "0");
    } else if (strcmp(command, "job-getid") == 0) {
        ANSWER(child, "job-getid-response", "jobid", number((int64_t)job->id).text, "rc", "0");
    } else if (strcmp(command, "info-getjobattr") == 0) {
        answer_lookup(child, "info-getjobattr-response",
                      strcmp(key, "PMI_process_mapping") == 0 ? job->host_map
                      : strcmp(key, "universeSize") == 0      ? number(job->universe_size).text
                                                              : NULL);
    } else if (strcmp(command, "kvs-fence") == 0) {
        enter_fence(child);
    } else if (strcmp(command, "finalize") == 0) {
        ANSWER(child, "finalize-response", "rc", "0");
    } else if (strcmp(command, "abort") == 0) {
        abort_job(child);
    } else {
        char response[64];
        snprintf(response, sizeof response, "%.48s-response", command);
        ANSWER(child, response, "rc", "1", "errmsg", "Verbatim's mpirun does not serve this");
    }
}

void pmi_serve(struct channel *channel)
{
    struct child *child = VB_CONTAINER(channel, struct child, pmi);
    struct pmi_request request;
    enum pmi_result result;
    while ((result = pmi_parse(&channel->input, &request)) == PMI_COMPLETE)
        handle(child, &request);
    if (result == PMI_MALFORMED)
        refuse(child, "it wrote something other than PMI-2 to the descriptor PMI_FD");
}
