/* One request to many nodes, and what to say of those that refuse. */
#include "fold.h"
#include "hydractl.h"
#include "process.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each connects to munged. Before 0.5.16 libmunge fails when its queue is full, which Linux 4.18 caps at 128. */
#define MAX_IN_FLIGHT 128
#define TIMEOUT (10 * SECOND)

struct round {
    struct loop *loop;
    Network network;
    const Request *request;
    Reply__BodyCase expected;
    bool local;
    struct question *questions;
    size_t count, asked, answered;
};

struct question {
    struct round *round;
    struct answer *answer;
};

static uint64_t extra_wait(const Request *request)
{
    if (request->body_case == REQUEST__BODY_ORDER)
        return TIMEOUT; /* hydrad waits so long for the run */
    return request->body_case == REQUEST__BODY_TERMINATE ? request->terminate->wait_us : 0;
}

static void ask_next(struct round *round);

static void on_reply(void *context, const Reply *reply)
{
    const struct question *question = context;
    struct round *round = question->round;
    Reply *kept = question->answer->reply = message_copy(reply);
    if (reply->body_case != round->expected && reply->body_case != REPLY__BODY_REFUSAL) {
        message_free(kept);
        kept = question->answer->reply = message_new(&reply__descriptor);
        kept->body_case = REPLY__BODY_REFUSAL;
        kept->refusal = refusal_new(REFUSAL__REASON__PROTOCOL, "install the same release of hydrad on every node",
                                    "its hydrad gave an answer that this hydractl does not understand");
    }
    question->answer->refusal = kept->body_case == REPLY__BODY_REFUSAL ? kept->refusal : nullptr;
    question->answer->answered_us = realtime_us();
    if (++round->answered == round->count)
        loop_exit(round->loop);
    else if (round->asked < round->count)
        ask_next(round);
}

static void ask_next(struct round *round)
{
    struct question *question = &round->questions[round->asked++];
    question->answer->asked_us = realtime_us();
    call_start(round->loop, &round->network, round->local ? nullptr : question->answer->host, round->request,
               TIMEOUT + extra_wait(round->request), on_reply, question);
}

struct answers ask(const struct hostlist *hosts, const Request *request, Reply__BodyCase expected)
{
    struct round round = {
        .request = request, .expected = expected, .local = !hosts->count, .count = hosts->count ?: 1
    };
    if (!round.local && !network_from_environment(&round.network))
        usage_error("HYDRAD_PORT is not a number from 1 to 65535");
    if (round.count > 1)
        raise_descriptor_limit();
    round.loop = loop_new();

    struct answers answers = { xcalloc(round.count, sizeof *answers.list), round.count };
    AUTO_FREE struct question *questions = round.questions = xcalloc(round.count, sizeof *questions);
    for (size_t i = 0; i < round.count; i++) {
        answers.list[i].host = round.local ? own_host() : hosts->names[i];
        questions[i] = (struct question){ &round, &answers.list[i] };
    }
    while (round.asked < round.count && round.asked < MAX_IN_FLIGHT)
        ask_next(&round);
    loop_run(round.loop);
    loop_free(round.loop);
    return answers;
}

void answers_free(struct answers *answers)
{
    for (size_t i = 0; i < answers->count; i++)
        message_free(answers->list[i].reply);
    free(answers->list);
}

size_t tell_refusals(const struct answers *answers)
{
    AUTO_FOLD struct fold fold = {};
    size_t count = 0;
    for (size_t i = 0; i < answers->count; i++) {
        const Refusal *refusal = answers->list[i].refusal;
        if (!refusal)
            continue;
        AUTO_FREE char *text = xasprintf("%s%s%s", refusal->message, *refusal->remedy ? "; " : "", refusal->remedy);
        fold_add(&fold, answers->list[i].host, text);
        count++;
    }
    for (size_t i = 0; i < fold.count; i++) {
        AUTO_FREE char *hosts = alike_hosts(fold.groups[i]);
        complain("%s: %s", hosts, fold.groups[i]->text);
    }
    return count;
}

int finish_answers(const struct command *command, const struct answers *answers)
{
    for (size_t i = 0; command->json && i < answers->count; i++)
        if (answers->list[i].refusal)
            print_json_refusal(&answers->list[i]);
    return tell_refusals(answers) ? EXIT_FAILURE : EXIT_SUCCESS;
}

json_t *json_text(const char *text)
{
    AUTO_FREE char *clean = printable(text);
    return json_string(clean);
}

void print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(value);
}

void print_json_refusal(const struct answer *answer)
{
    print_json(json_pack("{so so so}", "host", json_text(answer->host), "error", json_text(answer->refusal->message),
                         "remedy", json_text(answer->refusal->remedy)));
}
